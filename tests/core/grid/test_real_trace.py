import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from tests.core.grid.loads import finished, reports, run


def total_w(folder):
    """Each node held at its last reading, summed, and averaged over each second."""
    nodes = []
    for path in folder.iterdir():
        events = [json.loads(line.split(" ", 1)[1]) for line in path.read_text().splitlines()]
        readings = [(e["time_ms"], e["value"]) for e in events if e["key"] == "power_reading"]
        nodes.append(np.array(readings).T)
    first_s = max(time_ms[0] for time_ms, _ in nodes) // 1000 + 1
    last_s = min(time_ms[-1] for time_ms, _ in nodes) // 1000
    grid_ms = np.arange(first_s * 1000, last_s * 1000, 10)
    held_w = [watts[np.searchsorted(time_ms, grid_ms, "right") - 1] for time_ms, watts in nodes]
    return np.sum(held_w, axis=0).reshape(-1, 100).mean(axis=1)


def test_gpt3_training_swings_at_the_step_time_in_its_own_log(data):
    power_w = total_w(data / "mlperf_gpt3")
    (episode,) = finished(run(reports(power_w, interval_ms=2000)))
    assert episode.frequency_hz == pytest.approx(1 / 10.78, rel=0.05)
    assert 15e3 <= episode.amplitude_w <= 28e3
    assert episode.end - episode.start >= len(power_w) / 2
    assert episode.visible_hz == 0.25


def test_replay_finds_the_swing_and_does_not_assess_what_two_second_readings_hide(data, tmp_path):
    command = [sys.executable, "-m", "wattkeep_cli", "replay", data / "mlperf_gpt3"]
    subprocess.run([*command, "--out", tmp_path / "run"], check=True, capture_output=True)
    with closing(sqlite3.connect(tmp_path / "run" / "run.db")) as store:
        episodes = store.execute('select frequency_hz, amplitude_w, "end" - start from oscillation')
        ((frequency_hz, amplitude_w, lasted_s),) = episodes.fetchall()
        bands = store.execute("select distinct high_hz > 0.25, rms_w is null from band").fetchall()
    assert frequency_hz == pytest.approx(1 / 10.78, rel=0.05)
    assert 15e3 <= amplitude_w <= 28e3
    assert lasted_s >= 150
    assert sorted(bands) == [(False, False), (True, True)]
