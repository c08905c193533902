from dataclasses import replace

import pytest

from tests.support.sites import settings, small_site
from wattkeep.model.jobs import Sharing
from wattkeep.model.topology.job_classes import JobClass
from wattkeep.planning.tiers import tiers_against_weights

JOBS = {"top": (9, ["r1"], False, 0, Sharing(weight=1.5)), "low": (0, ["r2"])}
# Its trigger leaves 1,800 W for one GPU of each job.
RATING_W = 180_000 / 0.97


@pytest.mark.parametrize("on_the_site", [False, True])
def test_tiers_and_weights_keep_the_work_that_the_curve_says(on_the_site):
    limits = (1e6, RATING_W) if on_the_site else (RATING_W, 1e6)
    site = small_site({"msb": (limits[0], ["r1", "r2"])}, JOBS, limit_w=limits[1])

    # By tiers the caps are 1200 and 600 W, and by weights 960 and 840 W.
    assert tiers_against_weights(site, settings()) == {
        "assumed_even_classes": False,
        "work_by_tiers": pytest.approx((1 + 0.6) / 2, abs=1e-4),
        "work_by_weights": pytest.approx((0.94 + 0.852) / 2, abs=1e-4),
        "top_speed_by_tiers": 1,
        "top_speed_by_weights": pytest.approx(0.94, abs=1e-4),
    }


def test_with_no_jobs_the_classes_take_turns_on_the_racks():
    classes = JobClass(qos="high", priority=9), JobClass()
    site = replace(small_site({"msb": (RATING_W, ["r1", "r2"])}, {}), job_classes=classes)

    found = tiers_against_weights(site, settings())

    assert found["assumed_even_classes"]
    assert (found["work_by_tiers"], found["work_by_weights"]) == pytest.approx((0.8, 0.9), abs=1e-3)


def test_a_site_with_room_or_one_priority_has_nothing_to_weigh():
    equal = {"a": (0, ["r1"]), "b": (0, ["r2"])}

    for rating_w, jobs in ((1e6, JOBS), (RATING_W, equal)):
        site = small_site({"msb": (rating_w, ["r1", "r2"])}, jobs)
        assert tiers_against_weights(site, settings()) is None
