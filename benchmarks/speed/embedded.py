"""All processors in one process, by the `timing` of `wattkeep simulate`, beside the release's."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.figures import Figure, Series
from tests.release.checkout import release_environment


class _Case(NamedTuple):
    scenario: str
    site: str
    duration_s: int
    times_the_release: float


_CASES = (
    _Case("demo", "150mw", 300, 1.3),
    _Case("demo", "million", 150, 1.3),
    _Case("oscillation", "150mw", 300, 2),
)


def _simulate(case: _Case, environment: Mapping[str, str]) -> tuple[float, float]:
    """The seconds of the processors, and of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "wattkeep_cli", "simulate", case.scenario, "--json"]
        command += ["--site", case.site, "--duration", f"{case.duration_s}s", "--out", "run"]
        began_s = time.perf_counter()
        printed = subprocess.check_output(command, env=environment, cwd=folder)
        return json.loads(printed)["timing"]["pipeline_s"], time.perf_counter() - began_s


def figures(quick: bool) -> Iterator[Figure]:
    rounds = range(1 if quick else 3)
    with tempfile.TemporaryDirectory() as folder:
        sides = os.environ, release_environment(Path(folder))
        for case in [_CASES[0]._replace(duration_s=10)] if quick else _CASES:
            taken = [[case.duration_s / _simulate(case, x)[0] for x in sides] for _ in rounds]
            name, (ours, theirs) = f"`{case.scenario}` on `{case.site}`", zip(*taken, strict=True)
            now = Series(f"{name}: against real time", "×", ours)
            then = Series(f"{name}: the release against real time", "×", theirs)
            yield from (Figure(now), Figure(then))
            yield Figure(now.over(then, f"{name}: against the release"), case.times_the_release)
    whole = _Case("demo", "hall" if quick else "million", 70, 0)
    shares = [b / a for a, b in (_simulate(whole, os.environ) for _ in rounds)]
    name = f"70 s of `demo` on `{whole.site}`: the whole command over its processors"
    yield Figure(Series(name, "×", shares), at_most=None if quick else 5)
