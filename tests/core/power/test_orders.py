from itertools import pairwise

import numpy as np
import pytest

from tests.support.sites import START, Bench, small_site
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import Curtail, Freeze, Resume
from wattkeep.model.messages.results import Alert, CapChange, PowerRows


def bench(rating_w=400_000):
    jobs = {"low": (0, ["r1"]), "top": (9, ["r2"])}
    return Bench(small_site({"msb": (rating_w, ["r1", "r2"])}, jobs))


def curtail(power_w, start_s, end_s, ramp_w_per_s=1000):
    return [Curtail(START, power_w, START + start_s, START + end_s, ramp_w_per_s)]


def test_a_freeze_stops_raises_until_it_is_resumed():
    run = bench(200_000).run(60)
    held = run.caps
    run.want_w["top"] = 300

    assert run.run(120, [Freeze(run.tick)]).caps == held
    assert run.run(30, [Resume(run.tick)]).caps["low"] > held["low"]
    assert [each.end is None for each in run.results(Alert, rule="frozen")] == [True, False]


def test_a_freeze_does_not_stop_protection():
    assert bench(200_000).run(10, [Freeze(START)]).caps["low"] < 800


def test_a_curtailment_starts_no_earlier_than_its_ramp_needs_and_ends_by_itself():
    run = bench().run(500, curtail(200_000, 120, 180))

    power_w = run.power_w["msb"]
    assert power_w[60] == power_w[-1] == 240_000
    assert 196_000 <= min(power_w[120:180]) <= max(power_w[120:180]) <= 200_000
    assert (
        max(earlier - later for earlier, later in zip(power_w, power_w[20:], strict=False)) < 23e3
    )
    assert run.results(CapChange)[0].cause == "curtailment"
    assert not run.results(Alert, rule="curtailment-infeasible")
    assert not run.results(CapChange, job="top")


def test_a_power_under_the_floors_gets_a_plain_answer():
    run = bench().run(20, curtail(30_000, 600, 700))

    (answer,) = run.results(Alert, rule="curtailment-infeasible")
    assert answer.tick == START
    assert "at its floor the site draws 40 kW. Pause jobs worth 10 kW." in answer.summary


def test_a_ramp_that_is_too_slow_gets_the_time_that_it_needs():
    run = bench().run(5, curtail(200_000, 30, 900, ramp_w_per_s=100))

    # 400 s of ramp and 15 s of lead from 08:00:00.
    (answer,) = run.results(Alert, rule="curtailment-infeasible")
    assert "it gets there at 2027-01-15T08:06:55Z" in answer.summary


def test_a_curtailment_that_ends_before_it_starts_is_refused():
    with pytest.raises(InputError, match="a start before its end"):
        bench().run(1, curtail(200_000, 60, 30))


def site_limits_w(run):
    return [each.limit_w[0] for each in run.results(PowerRows) if each.device[0] == "site"]


def test_the_ramp_of_a_curtailment_holds_long_after_an_earlier_order():
    run = bench().run(5, [Freeze(START)]).run(600, [Resume(START + 5)])
    run.run(60, [Curtail(run.tick, 200_000, run.tick, run.tick + 900, 100)])

    line_w = [240_000, *site_limits_w(run)[-60:]]
    assert line_w[-1] < 235_000
    assert max(earlier - later for earlier, later in pairwise(line_w)) == pytest.approx(100, abs=1)


def test_an_order_that_does_not_bind_yet_changes_no_limit():
    ordered = bench().run(20, curtail(200_000, 86_400, 90_000))
    np.testing.assert_array_equal(site_limits_w(ordered), site_limits_w(bench().run(20)))
