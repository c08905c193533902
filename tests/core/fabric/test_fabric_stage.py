import numpy as np
import pytest

from tests.sites import settings
from wattkeep.core.fabric_stage import FabricStage
from wattkeep.model.commands import RerouteCommand
from wattkeep.model.errors import InputError
from wattkeep.model.frames import Counter, LinkCounts, LinkStates, NicFrame, Origin
from wattkeep.model.results import LinkFault, PlaneCapacity
from wattkeep.model.site_file import load_site

ROW = load_site("row")


def frame(tick, states=(), counts=(), **chunking):
    link, state = np.array(states, np.int32).reshape(-1, 2).T
    counted, counter, rise = np.array(counts, np.int32).reshape(-1, 3).T
    return NicFrame(
        tick,
        0,
        Origin.LIVE,
        ROW.networks[0].digest,
        LinkStates(link, state.astype(np.uint8)),
        LinkCounts(counted, counter.astype(np.uint8), rise.astype(np.uint32)),
        **chunking,
    )


def run(timeline, seconds, *overrides):
    """The links denied at each tick, and every output."""
    stage = FabricStage(ROW, settings(*overrides), 0)
    outputs = [o for t in range(seconds) for o in stage.push(frame(t, **timeline.get(t, {})))]
    return [o.denied.tolist() for o in outputs if isinstance(o, RerouteCommand)], outputs


def test_a_dead_port_is_denied_at_once_and_returns_after_it_has_stayed_up():
    denied, outputs = run({5: {"states": [(291, 1)]}, 20: {"states": [(291, 0)]}}, 40)

    assert [tick for tick, links in enumerate(denied) if links == [291]] == list(range(5, 29))
    opened, closed = (each for each in outputs if isinstance(each, LinkFault))
    assert (opened.link, opened.kind) == ("rack-1-1-1-2/nic0/plane3", "down")
    assert (opened.action, closed.start, closed.end) == ("rerouted", 5, 29)
    during = [each for each in outputs if isinstance(each, PlaneCapacity)][1]
    assert during.capacity == pytest.approx([1, 1, 1, 431 / 432, 1, 1, 1, 1])


def test_flap_damping_follows_the_published_example():
    # Penalties of 1000, 1723 and 2247 at 3, 10 and 17 s; 2247 halves to 1200 in 13.6 s.
    denied, _ = run({t: {"counts": [(4, Counter.DOWNS, 1)]} for t in (3, 10, 17)}, 40)

    assert [tick for tick, links in enumerate(denied) if links] == list(range(10, 31))


def test_stray_errors_deny_nothing_and_a_stream_of_them_does():
    stray, _ = run({t: {"counts": [(4, Counter.ERRORS, 1)]} for t in range(60)}, 60)
    stream, _ = run({t: {"counts": [(4, Counter.ERRORS, 60)]} for t in range(60)}, 60)

    assert not any(stray)
    assert all(stream[1:])


def test_a_nic_keeps_its_last_working_port_however_sick():
    faults = {"states": [(link, 1) for link in range(1, 8)], "counts": [(0, Counter.ERRORS, 999)]}

    assert run({0: faults}, 1)[0] == [[1, 2, 3, 4, 5, 6, 7]]


def test_with_rerouting_off_a_fault_is_only_reported():
    denied, outputs = run({0: {"states": [(4, 1)]}}, 3, "fabric.reroute=false")

    assert not any(denied)
    assert [each.action for each in outputs if isinstance(each, LinkFault)] == ["reported"]


def test_chunks_are_gathered_and_a_repeated_tick_is_ignored():
    stage = FabricStage(ROW, settings(), 0)
    chunks = [frame(0, [(8 * i, 1)], chunk=i, chunks=2) for i in (1, 0)]

    assert stage.push(chunks[0]) == []
    assert stage.push(chunks[1])[0].denied.tolist() == [0, 8]
    assert stage.push(chunks[0]) == stage.push(chunks[1]) == []


def test_a_link_outside_the_network_is_refused():
    with pytest.raises(InputError, match="do not fit"):
        FabricStage(ROW, settings(), 0).push(frame(0, [(432 * 8, 1)]))
