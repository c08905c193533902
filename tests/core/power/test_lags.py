"""Lags are found from series whose lag is known, and none is found where there is none."""

import numpy as np
import pytest

from wattkeep.core.power.lags.limit_lag import LimitLag
from wattkeep.core.power.lags.meter_lag import MeterLag
from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.slots import Slots
from wattkeep.model.jobs import Job

LIMIT_W, OTHER_W = 100_000.0, 40_000.0
CUT_W = np.array([60_000.0] * 150 + [50_000.0] * 150)


def corrected(meter_w, gpus_w):
    lag, readings_w = MeterLag(np.array([0])), []
    for tick, (read_w, drawn_w) in enumerate(zip(meter_w, gpus_w, strict=True)):
        lag.push(tick, np.array([read_w]), np.array([drawn_w]), np.array([True]))
        lag.learn(np.array([LIMIT_W]), cutting=np.array([True]))
        unshown_w = lag.unshown_w()
        readings_w.append(read_w + (0 if unshown_w is None else unshown_w[0, 0]))
    return np.array(readings_w)


def metered(true_w, delay_s=0, span_s=1):
    shown_w = [
        np.mean([true_w[max(tick - delay_s - back, 0)] for back in range(span_s)])
        for tick in range(len(true_w))
    ]
    return shown_w + np.random.default_rng(0).normal(0, 0.002 * LIMIT_W, len(true_w))


@pytest.mark.parametrize(("delay_s", "span_s"), [(5, 1), (10, 1), (30, 1), (0, 60), (10, 30)])
def test_a_late_meter_is_brought_up_to_date_during_the_first_cut(delay_s, span_s):
    true_w = CUT_W + OTHER_W
    errors_w = corrected(metered(true_w, delay_s, span_s), CUT_W) - true_w

    assert np.abs(errors_w[156:]).max() < 0.02 * LIMIT_W


@pytest.mark.parametrize("gain", [1 / 3, 1, 1.1])
@pytest.mark.parametrize("period_s", [4, 7, 20])
@pytest.mark.parametrize("hosts_late_s", [0, 2])
def test_a_prompt_meter_is_left_alone(gain, period_s, hosts_late_s):
    gpus_w = CUT_W - 8000 * (np.arange(len(CUT_W)) % period_s < 2)
    meter_w = metered(LIMIT_W + gain * (gpus_w - CUT_W[0]))

    assert corrected(meter_w, metered(gpus_w, hosts_late_s)).tolist() == meter_w.tolist()


def test_hosts_that_wrongly_show_a_fall_are_believed_for_a_minute_at_most():
    readings_w = corrected(metered(np.full(len(CUT_W), LIMIT_W)), CUT_W)

    assert readings_w[215:].min() > 0.99 * LIMIT_W


def in_force(reported_w, draw_w):
    one = np.ones(1)
    lag, limits_w = LimitLag(1), []
    lag.set_placement(Slots([Job("job", 1)], one, 1200 * one, np.array([0]), np.array([0]), one))
    for tick, (limit_w, drawn_w) in enumerate(zip(reported_w, draw_w, strict=True)):
        state = SlotState(drawn_w * one, limit_w * one, np.zeros(1, np.uint8), one < 0)
        peak_w = max(draw_w[max(tick - 7, 0) : tick], default=np.nan)
        limits_w.append(lag.in_force(tick, state, peak_w * one).item())
    return limits_w


REPORTED_W = [1200] * 20 + [900] * 100 + [890] * 50 + [930] * 80


@pytest.mark.parametrize("lag_s", [0, 3, 40])
@pytest.mark.parametrize("overshoot", [1, 1.1])
def test_one_clear_cut_tells_when_all_later_limits_act(lag_s, overshoot):
    true_w = ([1200] * lag_s + REPORTED_W)[: len(REPORTED_W)]

    assert in_force(REPORTED_W, [min(each * overshoot, 1200) for each in true_w]) == true_w


def test_a_limit_that_never_acts_is_waited_for_once_and_teaches_nothing():
    assert in_force(REPORTED_W, [1200] * len(REPORTED_W))[80:] == REPORTED_W[80:]
