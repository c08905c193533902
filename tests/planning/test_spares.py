"""`plan_spares` against a clock that ticks through the log, and shares no code with it."""

import json
import math
from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.ingest.inventory.faults.reading import read_fault_log
from wattkeep.model.node_faults import FaultLog, NodeFault
from wattkeep.planning.spares import plan_spares


def by_the_clock(faults, steps, checkpoint, restart, spares):
    """Whole steps kept, lost, restarting and waiting, and the interruptions."""
    starts, ends = defaultdict(list), defaultdict(list)
    for node, start, end in faults:
        starts[start].append(node)
        ends[end].append(node)
    broken, down = Counter(), 0
    saved = unsaved = lost = restarting = waiting = interruptions = to_go = 0
    for now in range(steps + 1):
        if now in starts or now in ends:
            if down <= spares and any(not broken[node] for node in starts[now]):
                interruptions, lost, unsaved, to_go = interruptions + 1, lost + unsaved, 0, restart
            broken.update(starts[now])
            broken.subtract(ends[now])
            down = len(+broken)
        if now == steps:
            break
        if down > spares:
            waiting += 1
        elif to_go:
            to_go, restarting = to_go - 1, restarting + 1
        elif (unsaved := unsaved + 1) == checkpoint:
            saved, unsaved = saved + unsaved, 0
    return saved + unsaved, lost, restarting, waiting, interruptions


def figures(outcome):
    ledger = outcome.ledger
    times_s = ledger.effective_s, ledger.lost_s, ledger.restarting_s, ledger.waiting_s
    return *times_s, ledger.interruptions


def planned(faults, span_s, checkpoint_s=30, restart_s=10):
    log = FaultLog("log", tuple(NodeFault(*each) for each in faults), span_s)
    return plan_spares(log, 4, checkpoint_s, restart_s)


def by_the_event(events, spares):
    """The trace in whole hundredths of a second, as a list of the times when the job can run."""
    at = defaultdict(list)
    for each in events:
        at[round(each["event_time"] * 8_640_000)].append(each)
    broken, runs, began = Counter(), [], 0
    for now, changes in sorted(at.items()):
        started = [each["node_id"] for each in changes if each["event_type"] == "fault_start"]
        if began is not None and any(not broken[node] for node in started):
            runs.append(now - began)
            began = None
        broken.update(started)
        broken.subtract(each["node_id"] for each in changes if each["event_type"] == "fault_end")
        if began is None and len(+broken) <= spares:
            began = now
    trained = [runs[0], *(max(each - 60_000, 0) for each in runs[1:])]
    last = 0 if began is None else max(max(at) - began - 60_000, 0)
    return (sum(each // 180_000 * 180_000 for each in trained) + last) / max(at), len(runs)


@pytest.mark.parametrize(("spares", "share"), [(0, 0.011), (8, 0.606), (32, 0.973), (50, 0.976)])
def test_a_400_node_job_under_the_real_faults_equals_a_plain_calculation(data, spares, share):
    """The InfiniteHBD trace, by StepFun, under Apache-2.0."""
    path = data / "links/infinitehbd_fault_trace.json"
    expected, interruptions = by_the_event(json.loads(path.read_text()), spares)

    log = read_fault_log(path)
    outcome = plan_spares(log, 400, 1800, 600).outcome(spares)

    assert (len(log.faults), log.nodes) == (584, 231)
    assert outcome.effective_share == pytest.approx(expected, abs=1e-9)
    assert outcome.ledger.interruptions == interruptions
    assert outcome.effective_node_share == pytest.approx(expected * 400 / (400 + spares))
    assert round(expected, 3) == share


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 60), st.integers(0, 20)), max_size=8),
    st.integers(1, 12),
    st.integers(0, 8),
    st.integers(0, 3),
)
def test_any_log_gives_what_a_ticking_clock_gives(rows, checkpoint, restart, spares):
    faults = [(node, start, start + length) for node, start, length in rows]
    outcome = planned(faults, 80, checkpoint, restart).outcome(spares)
    assert figures(outcome) == by_the_clock(faults, 80, checkpoint, restart, spares)


@pytest.mark.parametrize(
    ("faults", "spares", "expected"),
    [
        pytest.param([("a", 40, 60)], 0, (60, 10, 10, 20, 1), id="waits for the repair"),
        pytest.param([("a", 40, 60)], 1, (80, 10, 10, 0, 1), id="a spare saves the wait"),
        pytest.param([("a", 40, 40)], 0, (80, 10, 10, 0, 1), id="no length"),
        pytest.param([("a", 40, 60), ("a", 45, 50)], 1, (80, 10, 10, 0, 1), id="overlap"),
        pytest.param([("a", 40, 60), ("b", 45, 50)], 2, (75, 10, 15, 0, 2), id="in a restart"),
        pytest.param([("a", 40, math.inf)], 0, (30, 10, 0, 60, 1), id="no end"),
        pytest.param([("a", -math.inf, 20)], 0, (80, 0, 0, 20, 0), id="no start"),
    ],
)
def test_worked_cases(faults, spares, expected):
    assert figures(planned(faults, 100).outcome(spares)) == expected
