"""Runs engines in turn, each in a process of its own, and times none whose results are wrong."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.speed.figures import Series
from benchmarks.speed.peers.answers import Answers, require_equal
from benchmarks.speed.peers.environment import ROOT
from benchmarks.speed.peers.tally import Feed

_TIMEOUT_S = 180
_ENGINE_VARIABLES = ("BYTEWAX", "QUIX", "FAUST")
"""With such variables an engine could start a web server, or take other settings."""


@dataclass(frozen=True, eq=False)
class Entry:
    name: str
    module: str
    way: str
    """The function of the module that does the work."""
    feed: Feed
    expected: Mapping[str, Answers] = field(default_factory=dict)
    """By whose they are. Each holds the first series, or all."""


def run(python: Path, entry: Entry) -> tuple[Answers, float]:
    """Its checked results, and the CPU-seconds that they took."""
    inherited = {k: v for k, v in os.environ.items() if not k.upper().startswith(_ENGINE_VARIABLES)}
    with tempfile.TemporaryDirectory(prefix="wattkeep-peer-") as folder:
        Path(folder, "feed.json").write_bytes(msgspec.json.encode(entry.feed))
        done = subprocess.run(
            [python, "-m", f"{__package__}.{entry.module}", entry.way, folder],
            cwd=ROOT,
            env=inherited | {"TMPDIR": folder},
            capture_output=True,
            text=True,
            timeout=_TIMEOUT_S,
        )
        if done.returncode:
            raise RuntimeError(f"{entry.name} failed:\n{done.stderr[-4000:]}")
        with np.load(Path(folder, "tally.npz")) as saved:
            answers, cpu_s = Answers(saved["mean_w"], saved["p70_w"]), float(saved["cpu_s"])
    for whom, expected in entry.expected.items():
        require_equal(entry.name, answers.of(slice(expected.mean_w.shape[1])), whom, expected)
    return answers, cpu_s


def race(python: Path, entries: Sequence[Entry], rounds: int) -> dict[Entry, Series]:
    """Samples per CPU-second. Each round runs every entry once."""
    rates: dict[Entry, list[float]] = {entry: [] for entry in entries}
    for _ in range(rounds):
        for entry in entries:
            rates[entry].append(entry.feed.samples / run(python, entry)[1])
    return {entry: Series(entry.name, "samples/CPU-s", rates[entry]) for entry in entries}
