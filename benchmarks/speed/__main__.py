"""The speed and memory targets of docs/develop/benchmarks.md, printed as its tables.

    python -m benchmarks.speed
    python -m benchmarks.speed embedded kernels --quick

Each part is a module whose `figures(quick)` yields what it measures, baselines included.
"""

import argparse
import importlib
import os
import platform
import re
from pathlib import Path

PARTS = ("embedded", "kernels", "peers", "gateway", "live", "startup")


def hardware() -> str:
    cpus = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    processor = named[1] if named else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--quick", action="store_true", help="small and short: only a trial")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}; choose from {', '.join(PARTS)}")
    print(hardware())
    missed = []
    for part in given.parts or PARTS:
        print(f"\n## {part}\n\n| figure | median (lowest to highest) | target |\n|---|---|---|")
        for figure in importlib.import_module(f"benchmarks.speed.{part}").figures(given.quick):
            print(figure, flush=True)
            missed += [figure.measured.name] * figure.missed
    print(f"\nMissed: {'; '.join(missed)}" if missed else "\nEvery target was met.")


if __name__ == "__main__":
    main()
