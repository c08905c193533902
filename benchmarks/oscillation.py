"""Seeded studies of the oscillation watch, on simulated loads.

python -m benchmarks.oscillation detection --seeds 500
python -m benchmarks.oscillation false-alarms --days 12
python -m benchmarks.oscillation attribution --seeds 100 --msb-hz 60
python -m benchmarks.oscillation speed
"""

import argparse
import time

import numpy as np

from tests.core.grid import loads, three_jobs
from wattkeep.core.grid.oscillation.watch import OscillationWatch
from wattkeep.schema.settings.grid import OscillationSettings

DAY_S = 86_400


def detection(seeds: int) -> None:
    for shape in (loads.sine, loads.square):
        trials = [loads.trial(seed, shape) for seed in range(seeds)]
        in_time = [each for each in trials if each.delay <= 1]
        right = [
            each
            for each in in_time
            if each.episodes == 1 and each.frequency_error <= 0.02 and each.amplitude_error <= 0.1
        ]
        print(
            f"{shape.__name__}: of {seeds}, {len(in_time)} found in time; {len(right)} also as one "
            "episode with the frequency within 2% and the amplitude within 10%"
        )
        for figure in (
            "delay",
            "frequency_error",
            "amplitude_error",
            "start_error_cycles",
            "end_error_cycles",
        ):
            values = [getattr(each, figure) for each in trials]
            middle, high, worst = np.quantile(values, [0.5, 0.99, 1], method="higher")
            print(f"  {figure:20} median {middle:.3f}  P99 {high:.3f}  worst {worst:.3f}")


def false_alarms(days: int) -> None:
    counts = []
    for seed in range(days):
        day = loads.reports(loads.restless_load(seed, DAY_S), rate_hz=10)
        counts.append(len(loads.finished(loads.run(day))))
        print(f"day {seed}: {counts[-1]}", flush=True)
    print(f"{sum(counts)} false episodes in {days} days; at most {max(counts)} in one")


def attribution(seeds: int, first_seed: int, msb_hz: int, site: str) -> None:
    outcomes = []
    for seed in range(first_seed, first_seed + seeds):
        outcomes.append(outcome := three_jobs.outcome(three_jobs.trial(seed, msb_hz, site)))
        for each in outcome.wrong:
            print(f"seed {seed}: {each.id} names {each.job}, not {outcome.owner(each)}", flush=True)
    print(three_jobs.summary(outcomes))


def speed() -> None:
    for msbs, rate_hz, duration_s in ((1, 1, 20_000), (48, 1, 2000), (576, 1, 800), (48, 120, 300)):
        quiet_s, swinging_s = (_cpu_s(msbs, rate_hz, duration_s, swing) for swing in (0, 0.15))
        print(
            f"{msbs} MSBs at {rate_hz} Hz: {quiet_s * 1e3:.3f} ms a tick when quiet, "
            f"{swinging_s * 1e3:.3f} ms when all swing ({1 / swinging_s:,.0f} × real time)"
        )


def _cpu_s(msbs: int, rate_hz: int, duration_s: int, swing: float) -> float:
    rng = np.random.default_rng(0)
    time_s = loads.times(duration_s, rate_hz)
    share = 1 + swing * loads.square(loads.uneven_cycles(rng, time_s, 10.3, 0.01), duty=0.7)
    domains = [
        loads.reports(loads.MEAN_W * (share + loads.white(rng, len(share))), rate_hz, domain=domain)
        for domain in range(msbs)
    ]
    watch = OscillationWatch([f"msb-{domain}" for domain in range(msbs)], OscillationSettings())
    began = time.process_time()
    for reports in zip(*domains, strict=True):
        watch.step(reports[0].tick, reports)
    return (time.process_time() - began) / duration_s


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    studies = parser.add_subparsers(required=True)
    study = studies.add_parser("detection", help="how soon and how well a 2%% swing is found")
    study.add_argument("--seeds", type=int, default=500)
    study.set_defaults(study=detection)
    study = studies.add_parser("false-alarms", help="episodes in days without an oscillation")
    study.add_argument("--days", type=int, default=12)
    study.set_defaults(study=false_alarms)
    study = studies.add_parser("attribution", help="whom the episodes of three jobs name")
    study.add_argument("--seeds", type=int, default=100)
    study.add_argument("--first-seed", type=int, default=0)
    study.add_argument("--msb-hz", type=int, default=1, help="over 1 means fast MSB meters")
    study.add_argument("--site", default="hall")
    study.set_defaults(study=attribution)
    studies.add_parser("speed", help="processor time for a tick").set_defaults(study=speed)
    options = vars(parser.parse_args())
    options.pop("study")(**options)


if __name__ == "__main__":
    main()
