"""Run folders of hand-made signals."""

import numpy as np

from tests.core.grid.loads import sine, times
from tests.support import runs
from wattkeep.model.messages.results import JobPower, Samples
from wattkeep.schema.grid_profile import load_profile
from wattkeep_sinks.views.compliance.verdicts import assess

MW = 1e6
NAME = "=1+1</script><b>a</b>"


def recorded(folder, power_w, rate_hz=1, extra=(), interval_s=1, coverage=None, **known):
    """A second with a NaN in it was not heard."""
    results = []
    for second, samples_w in enumerate(np.reshape(power_w, (-1, rate_hz))):
        share = 1 if coverage is None else coverage[second]
        results.append(runs.power(second, samples_w.mean(), coverage=share))
        if rate_hz > 1 and np.isfinite(samples_w).all():
            steps = np.arange(rate_hz, dtype=np.int32)
            results.append(Samples(runs.T0 + second, steps, runs.f32(*samples_w), rate_hz / 2))
    return runs.make_run(folder, [*results, *extra], input={"interval_s": interval_s}, **known)


def job(name, seconds, power_w):
    gpus, throttle = np.array([1000], np.int32), np.zeros(1, np.uint8)
    watts = runs.f32(power_w / 1000)
    return [
        JobPower(runs.T0 + s, 10, (name,), gpus, watts, watts, watts, throttle) for s in seconds
    ]


def failing(folder):
    power_w = 100 * MW + 12 * MW * sine(0.5 * times(100, 20))
    score = {"smoothing_kwh": 12.5, "smoothing_energy": 0.031}
    run = recorded(
        folder,
        power_w,
        20,
        [runs.oscillation(0, 100, job=NAME, amplitude_w=np.ptp(power_w).item() / 2)],
        score=score,
    )
    return assess(run, load_profile("lipa"))
