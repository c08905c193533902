"""The comparison with the peers, as far as it goes with no peer, no broker and no timing."""

import sys

import numpy as np
import pytest

from benchmarks.speed.figures import Series
from benchmarks.speed.peers import entries
from benchmarks.speed.peers.answers import Answers, by_pandas, by_wattkeep, require_equal
from benchmarks.speed.peers.comparison import over_fastest
from benchmarks.speed.peers.entries import Entry
from benchmarks.speed.peers.jobs import LineJob
from benchmarks.speed.peers.tally import Feed, Tally

START = 1_800_000_000
NAMES = ("psu,rack=a", "psu,rack=b")
FEED = Feed("127.0.0.1:1", "unused", START, minutes=2, series=2, messages=242, names=NAMES)
POWER_W = np.random.default_rng(0).uniform(400, 900, (121, 2)).round(2)
WHOLE_S = np.ones_like(POWER_W)
RIGHT = by_pandas(POWER_W, WHOLE_S)


def test_pandas_agrees_with_the_product_through_gaps_and_parts_of_seconds():
    covered_s = WHOLE_S.copy()
    covered_s[10:20, 0], covered_s[30, 0], covered_s[60:, 1] = 0, 0.25, 0

    ours = by_wattkeep(POWER_W, covered_s)

    require_equal("wattkeep", ours, "pandas", by_pandas(POWER_W, covered_s))
    assert np.isnan(ours.mean_w[19, 0]) and np.isnan(ours.p70_w[1, 1])


@pytest.mark.parametrize("factor", [1.00001, np.nan], ids=["slightly off", "missing"])
@pytest.mark.parametrize(("part", "step"), [("mean_w", "second"), ("p70_w", "minute")])
def test_one_wrong_result_is_rejected_by_name(part, step, factor):
    given = Answers(RIGHT.mean_w.copy(), RIGHT.p70_w.copy())
    getattr(given, part)[1, 0] *= factor

    with pytest.raises(ValueError, match=f"Faust differs from pandas in 1 .* series 0 in {step} 1"):
        require_equal("Faust", given, "pandas", RIGHT)


def test_too_few_series_are_rejected():
    with pytest.raises(ValueError, match=r"Faust gave \(120, 1\)"):
        require_equal("Faust", RIGHT.of(slice(1)), "pandas", RIGHT)


def test_hand_kept_state_is_right_and_ends_on_its_last_result(tmp_path, monkeypatch):
    monkeypatch.setattr("os._exit", sys.exit)
    job = LineJob(Tally(FEED, tmp_path))
    *lines, last = (
        f"{name} power_w={power_w} {tick}000000000\n".encode()
        for tick, row in enumerate(POWER_W, START)
        for name, power_w in zip(NAMES, row, strict=True)
    )

    for line in lines:
        job.take(line)
    with pytest.raises(SystemExit):
        job.take(last)

    with np.load(tmp_path / "tally.npz") as saved:
        require_equal("by hand", Answers(saved["mean_w"], saved["p70_w"]), "pandas", RIGHT)


def test_an_engine_with_wrong_results_gets_no_figure(tmp_path):
    np.savez(tmp_path / "tally.npz", mean_w=RIGHT.mean_w, p70_w=RIGHT.p70_w + 1, cpu_s=1.0)
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\ncp "{tmp_path}/tally.npz" "$4"\n')
    python.chmod(0o755)
    entry = Entry("Faust", "in_faust", "lines", FEED, {"pandas": RIGHT})

    with pytest.raises(ValueError, match="Faust differs from pandas in 4 of 4 P70"):
        entries.race(python, [entry], rounds=1)


def test_ours_is_held_against_the_fastest_peer_round_by_round():
    rounds = {"ours": [100, 200, 300], "slow": [1, 1, 90], "fast": [10, 10, 20]}
    rates = {Entry(name, "", "", FEED): Series(name, "", each) for name, each in rounds.items()}
    ours, *peers = rates

    ratio = over_fastest(ours, peers, rates)

    assert ratio.rounds == [10, 20, 15] and "(fast)" in ratio.name
