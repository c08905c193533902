"""How fast `wattkeep replay` reads and runs a CSV, as ratios in one run.

python -m benchmarks.replay
python -m benchmarks.replay month day --rounds 3

Each case is a whole process, start-up included. Times are CPU times, which other load on the
machine disturbs less than the wall clock.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import numpy as np

from tests.release.checkout import release_environment

START = 1_773_748_800
PANDAS = "import sys, pandas as pd; pd.to_datetime(pd.read_csv(sys.argv[1])['time'])"


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.cpu_s:7.1f} s {self.peak_mb:6.0f} MB"


def write_trace(path: Path, devices: int, rows: int, interval_s: int = 1) -> Path:
    """Noise around 600 W, in time order, with `rows` for each device."""
    random = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("time,device,watts\n")
        for second in range(0, rows * interval_s, interval_s):
            time = datetime.fromtimestamp(START + second, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            watts = enumerate(random.normal(600, 30, devices).tolist())
            file.write("".join([f"{time},gpu{i},{each:.1f}\n" for i, each in watts]))
    return path


def measure(*arguments: str | Path, env: dict[str, str] | None = None) -> Cost:
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, env=env) as run:
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def replay(path: Path, env: dict[str, str] | None = None) -> Cost:
    with tempfile.TemporaryDirectory(dir=path.parent) as out:
        return measure("-m", "wattkeep_cli", "replay", path, "--out", Path(out, "run"), env=env)


def compared(
    title: str, ours: Callable[[], Cost], baseline: Callable[[], Cost], rounds: int
) -> tuple[float, float]:
    """The median ratio of CPU times, and our highest peak of memory. The two take turns."""
    pairs = [(ours(), baseline()) for _ in range(rounds)]
    for own, other in pairs:
        print(f"{title}: {own}, against {other}", flush=True)
    return median(own.cpu_s / other.cpu_s for own, other in pairs), max(x.peak_mb for x, _ in pairs)


def month(folder: Path, rounds: int) -> Iterator[tuple[str, float, float]]:
    slow, fast = (write_trace(folder / f"{each_s}.csv", 1, 2880, each_s) for each_s in (900, 1))
    ratio, _ = compared("month", lambda: replay(slow), lambda: replay(fast), 3 * rounds)
    yield "a month of one meter at 15 minutes ÷ the same rows at 1 s", ratio, 2


def week(folder: Path, rounds: int) -> Iterator[tuple[str, float, float]]:
    path = write_trace(folder / "week.csv", 1000, 7 * 2880, 30)
    ratio, peak_mb = compared(
        "week", lambda: replay(path), lambda: measure("-c", PANDAS, path), rounds
    )
    yield "a week of 1,000 GPUs at 30 s ÷ pandas' reading of it", ratio, 4
    yield "its peak of memory, in MB", peak_mb, 500


def day(folder: Path, rounds: int) -> Iterator[tuple[str, float, float]]:
    path, released = write_trace(folder / "day.csv", 8, 86_400), release_environment(folder)
    ratio, _ = compared("day", lambda: replay(path), lambda: replay(path, released), rounds)
    yield "a day of 8 GPUs at 1 Hz ÷ the release", ratio, 0.25


CASES = {case.__name__: case for case in (month, week, day)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="|".join(CASES), default=list(CASES))
    parser.add_argument("--rounds", type=int, default=1)
    given, missed = parser.parse_args(), False
    for case in given.cases:
        with tempfile.TemporaryDirectory() as folder:
            for title, figure, most in CASES[case](Path(folder), given.rounds):
                missed |= figure > most
                print(
                    f"{title}: {figure:.2f}; at most {most}: {'missed' if figure > most else 'met'}"
                )
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
