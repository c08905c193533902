"""How fast `wattkeep replay` reads and runs a CSV, as ratios in one run.

python -m benchmarks.replay
python -m benchmarks.replay --seconds 1000 --day-s 8640

Each case is a whole process, start-up included. Times are CPU times, which other load on the
machine disturbs less than the wall clock.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

START = 1_773_748_800
PANDAS = "import sys, pandas as pd; pd.to_datetime(pd.read_csv(sys.argv[1])['time'])"


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.cpu_s:7.1f} s {self.peak_mb:6.0f} MB"


def write_trace(path: Path, devices: int, seconds: int) -> Path:
    """Noise around 600 W, at 1 Hz and in time order."""
    random = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("time,device,watts\n")
        for second in range(seconds):
            time = datetime.fromtimestamp(START + second, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            watts = enumerate(random.normal(600, 30, devices).tolist())
            file.write("".join([f"{time},gpu{i},{each:.1f}\n" for i, each in watts]))
    return path


def measure(*arguments: str | Path) -> Cost:
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def replay(path: Path) -> Cost:
    return measure("-m", "wattkeep_cli", "replay", path, "--out", path.with_suffix(""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=10_000)
    parser.add_argument("--day-s", type=int, default=86_400)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        large = write_trace(folder / "large.csv", given.devices, given.seconds)
        pandas, whole = measure("-c", PANDAS, large), replay(large)
        print(f"pandas, read and parse times {pandas}")
        print(f"replay {whole}  {whole.cpu_s / pandas.cpu_s:.2f}× pandas", flush=True)
        tenth = replay(write_trace(folder / "tenth.csv", given.devices, given.seconds // 10))
        print(f"a tenth of the rows {tenth}  all cost {whole.cpu_s / tenth.cpu_s:.1f}×", flush=True)
        day = replay(write_trace(folder / "day.csv", 8, given.day_s))
        print(f"8 GPUs for {given.day_s:,} s {day}  {given.day_s / day.cpu_s:,.0f}× real time")


if __name__ == "__main__":
    main()
