"""Several full devices together, against a search of every cap."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.core.power.sharing.joint import cut_together
from wattkeep.core.power.sharing.merit import MeritOrder
from wattkeep.core.power.slots import Slots, find_claims
from wattkeep.model.jobs import Job, Sharing
from wattkeep.schema.platforms import load_platform
from wattkeep.schema.settings.power import DimmerSettings

CATALINA = load_platform("catalina")
GPUS, WEIGHTS = st.integers(5, 60), st.sampled_from([1.0, 1.5, 3.0])


def solved(rows, need_w, terms, alone=True, start_w=1200.0):
    """`rows` are a job, a device and GPUs. Gives the claims, their cuts, and each job's cap."""
    job, device, gpus = np.transpose(rows)
    jobs = [Job(f"job{i}", int(gpus[job == i].sum()), **each) for i, each in enumerate(terms)]
    limits_w = np.full(len(jobs), 200.0), np.full(len(jobs), 1200.0)
    slots = Slots(jobs, *limits_w, job, device, gpus.astype(float))
    claims = find_claims(slots, np.arange(len(job)), device, np.ones(len(job)))
    merit = MeritOrder([CATALINA], DimmerSettings())
    merit.set_placement(slots)
    from_w = np.full(len(claims.job), start_w)
    cut_w = cut_together(merit, claims, from_w, np.array(need_w, float), alone=alone)
    cap_w = np.full(len(jobs), start_w)
    np.minimum.at(cap_w, claims.job, start_w - cut_w)
    return claims, cut_w, cap_w


@given(
    st.lists(st.tuples(GPUS, GPUS, WEIGHTS, st.floats(0, 350)), min_size=2, max_size=12),
    WEIGHTS,
    st.booleans(),
    st.integers(700, 1200),
)
def test_no_cap_of_a_job_that_spans_devices_keeps_more_weighted_work(
    devices, weight, alone, start_w
):
    wide, local, weights, each_w = np.transpose(devices)
    need_w, count = each_w * (wide + local), len(devices)
    rows = [(0, i, int(wide[i])) for i in range(count)]
    rows += [(i + 1, i, int(local[i])) for i in range(count)]
    terms = [{"sharing": Sharing(each)} for each in (weight, *weights)]
    worth = np.append(weight * wide.sum(), weights * local)

    _, _, cap_w = solved(rows, need_w, terms, alone, float(start_w))

    # Once the wide job's cap is chosen, each device's own job gives exactly the rest.
    best = 0
    for wide_w in range(200, start_w + 1):
        local_w = start_w - np.maximum(need_w - (start_w - wide_w) * wide, 0) / local
        if local_w.min() >= 200:
            best = max(best, CATALINA.speed([wide_w, *local_w]) @ worth)
    assert ((start_w - cap_w[0]) * wide + (start_w - cap_w[1:]) * local >= need_w - 1).all()
    assert CATALINA.speed(cap_w) @ worth >= best - 0.004 * worth.sum()


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3), GPUS), min_size=1, max_size=20),
    st.lists(st.tuples(st.integers(0, 2), WEIGHTS, st.floats(0, 1)), min_size=6, max_size=6),
    st.lists(st.floats(0, 990), min_size=4, max_size=4),
)
def test_each_devices_own_cuts_meet_its_need_whatever_the_jobs(rows, terms, each_w):
    rows += [(job, 3, 1) for job in range(6)]
    need_w = np.bincount([row[1] for row in rows], [row[2] for row in rows]) * each_w
    terms = [{"priority": each[0], "sharing": Sharing(*each[1:])} for each in terms]

    claims, cut_w, cap_w = solved(rows, need_w, terms)

    assert (np.bincount(claims.device, claims.gpus * cut_w) >= need_w - 1).all()
    assert cap_w.min() >= 200 - 0.01


def test_a_device_does_not_cut_a_higher_priority_because_another_must():
    rows = [(0, 0, 10), (0, 1, 10), (1, 1, 10)]

    _, cut_w, _ = solved(rows, [1000, 2000], [{"priority": 9}, {}])

    assert cut_w == pytest.approx([100, 0, 200], abs=0.01)
