"""All processors in one process, by the `timing` that `wattkeep simulate demo` reports."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from benchmarks.speed.figures import Figure, Series

_TIMES_REAL = {"150mw": 100, "million": 10}


def _tick_ms(site: str, duration_s: int, scenario: str = "demo") -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "wattkeep_cli", "simulate", scenario, "--json"]
        command += ["--site", site, "--duration", f"{duration_s}s", "--out", f"{folder}/run"]
        printed = subprocess.check_output(command)
    timing = json.loads(printed)["timing"]
    return float(1000 * timing["pipeline_s"] / timing["simulated_s"])


def figures(quick: bool) -> Iterator[Figure]:
    rounds, duration_s = (1, 10) if quick else (3, 300)
    taken = [[_tick_ms(site, duration_s) for site in _TIMES_REAL] for _ in range(rounds)]
    ticks = []
    for site, tick_ms in zip(_TIMES_REAL, zip(*taken, strict=True), strict=True):
        ticks.append(Series(f"`{site}`: a tick", "ms", tick_ms))
        speed = Series(f"`{site}`: against real time", "×", [1000 / each for each in tick_ms])
        yield from (Figure(ticks[-1]), Figure(speed, at_least=_TIMES_REAL[site]))
    yield Figure(ticks[1].over(ticks[0], "time for 12 times the GPUs"), at_most=13)
    for scenario in ("surge", "bad-sensors", "link-faults", "oscillation"):
        speed = [1000 / _tick_ms("150mw", duration_s, scenario)]
        yield Figure(Series(f"`150mw` under `{scenario}`: against real time", "×", speed))
