"""How long the command takes to start, and whether it imports what it should leave alone."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.speed.figures import Figure, Series

HELP = ("-m", "wattkeep_cli", "--help")
REPLAY = ("-m", "wattkeep_cli", "replay", "power.csv", "--out", "run")
_ROUNDS = 9
_TIMED = {
    "`python -c pass`": ("-c", "pass"),
    "`wattkeep --help`": HELP,
    "`import pandas`": ("-c", "import pandas"),
    "replay of 240 readings, with its report": REPLAY,
}


def write_trace(folder: Path) -> None:
    rows = [f"{1_800_000_000 + s},{gpu},{500 + s % 7}\n" for s in range(120) for gpu in "ab"]
    (folder / "power.csv").write_text("".join(["time,device,power_w\n", *rows]))


def _python(arguments: Sequence[str], folder: Path) -> str:
    # With bytecode, as pip leaves an installed package.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done.stderr


def imported(arguments: Sequence[str], folder: Path) -> set[str]:
    """The top-level packages that Python imports when it is run with these arguments."""
    lines = _python(["-X", "importtime", *arguments], folder).splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def _wall_ms(arguments: Sequence[str], folder: Path) -> float:
    began = time.perf_counter()
    _python(arguments, folder)
    return (time.perf_counter() - began) * 1000


def figures(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_trace(folder)
        # These runs also warm the caches for those that are timed.
        for title, arguments, forbidden in (
            ("of Faust, pandas and plotly, `--help` imports", HELP, {"faust", "pandas", "plotly"}),
            ("of Faust and aiokafka, replay imports", REPLAY, {"faust", "aiokafka"}),
        ):
            count = len(imported(arguments, folder) & forbidden)
            yield Figure(Series(title, "", [count]), at_most=0)
        rounds = [
            [_wall_ms(arguments, folder) for arguments in _TIMED.values()]
            for _ in range(1 if quick else _ROUNDS)
        ]
    bare, helped, pandas, replayed = (
        Series(title, "ms", [each[i] for each in rounds]) for i, title in enumerate(_TIMED)
    )
    yield from map(Figure, (bare, helped, helped.over(bare, "`--help` ÷ `python -c pass`")))
    yield from map(Figure, (pandas, replayed, replayed.over(pandas, "replay ÷ `import pandas`")))
