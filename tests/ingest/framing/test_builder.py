import math
from dataclasses import replace

import numpy as np
import pytest

from tests.support.invariants import trial
from tests.support.messages import plain
from wattkeep import FrameBuilder, GpuLoad, InputError, Job, Pipeline, Sharing, load_site
from wattkeep.model.messages.results import Alert
from wattkeep.model.speed_curves import SPEED_CURVES

ROW = load_site("row")
RACK, JOB = ROW.tree.names[ROW.tree.racks[0]], Job("train", 20)


@pytest.mark.parametrize("name", ["hall", "mixed"])
def test_the_truth_of_a_simulated_site_gives_the_frames_of_its_exact_sensors(name):
    exact = trial("steady", 0, site=name).under("oracle")
    simulator, tree = (
        replace(exact, site=replace(exact.site, cooling=None)).simulator(),
        exact.site.tree,
    )
    given, electrics = next(iter(simulator)), simulator.plant.electrics
    power_w = dict(zip(tree.names, electrics.power_w.tolist(), strict=True))
    for board, lines_w in zip(tree.phased, electrics.line_w, strict=True):
        if tree.metered[board]:
            power_w |= {f"{tree.names[board]}/L{i + 1}": each for i, each in enumerate(lines_w)}

    frames = FrameBuilder(exact.site).frames(given.tick, power_w)

    for built, simulated in zip(frames, given.frames, strict=False):
        assert (built.domain, built.layout) == (simulated.domain, simulated.layout)
        assert built.sensors.values == pytest.approx(simulated.sensors.values, rel=1e-5)
        assert plain(built.sensors.covered_ms) == plain(simulated.sensors.covered_ms)


def test_what_is_not_given_is_absent_and_gpus_with_no_job_are_unknown():
    loads = [GpuLoad(JOB, RACK, 20, 900, 1000, throttled=True)]

    (frame,) = FrameBuilder(ROW).frames(5, {"msb-1": 5e5, RACK: math.nan}, loads)

    assert np.count_nonzero(frame.sensors.covered_ms) == 1
    assert [(job.name, job.gpus) for job in frame.placement.jobs[:2]] == [
        ("train", 20),
        (f"unknown@{RACK}", 16),
    ]
    gpus = frame.gpus
    assert (gpus.power.values[0], gpus.applied_w[0], gpus.throttle[0]) == (18_000, 1000, 1)
    assert not gpus.power.covered_ms[1:].any()


def test_a_failed_psu_lowers_its_racks_limit():
    builder, pipeline = FrameBuilder(ROW), Pipeline(ROW)
    frames = builder.frames(0, {RACK: 44_000}, failed_psus=[f"{RACK}/psu3"])

    alerts = [each for each in pipeline.step(0, frames) if isinstance(each, Alert)]

    assert sorted(set(frames[0].sensors.values.tolist())) == [0, 1, 4000]
    assert ("capacity-lost", RACK) in [(each.rule, each.subject) for each in alerts]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"power_w": {"msb1": 1}}, 'did you mean "msb-1"'),
        ({"power_w": {"msb-1": -5}}, "give watts"),
        ({"power_w": {"msb-1": math.inf}}, "give watts"),
        ({"gpus": [GpuLoad(JOB, "msb-1", 4)]}, "rack"),
        ({"gpus": [GpuLoad(JOB, RACK, 37)]}, "do not fit the 36"),
        ({"gpus": [GpuLoad(JOB, RACK, 4)] * 2}, "given twice"),
        ({"gpus": [GpuLoad(JOB, RACK, 4), GpuLoad(Job("train", 8), RACK, 4)]}, "two different"),
        ({"failed_psus": [f"{RACK}/psu13"]}, "PSU"),
    ],
)
def test_what_the_site_lacks_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        FrameBuilder(ROW).frames(0, **{"power_w": {}} | given)


def test_numpy_numbers_a_curve_by_name_and_idle_gpus_are_taken_as_they_are_meant():
    job = Job("x", np.int64(4), sharing=Sharing(np.float64(2), speed_curve="inference"))
    loads = [GpuLoad(job, RACK, np.int64(4), 900), GpuLoad(None, RACK, 32, 140)]

    (frame,) = FrameBuilder(ROW).frames(0, {}, loads)

    assert frame.placement.jobs[1].terms == Sharing(2, 1, SPEED_CURVES["inference"])
    assert frame.gpus.power.values[:2].tolist() == [32 * 140, 4 * 900]
