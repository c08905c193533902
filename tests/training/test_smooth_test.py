"""How `smooth-test` judges what it has recorded, on logs that are made up here."""

import numpy as np
import pytest

from tests.ingest.nvidia_logs import stamp
from tests.ingest.replays import summary
from tests.ingest.traces import NOON
from tests.support.outside import wattkeep
from wattkeep.model.errors import RunError
from wattkeep.model.smooth_trial import SmoothTrial, TrainingStretch
from wattkeep.training.smooth_test.power_log import read_power_log
from wattkeep_sinks.views.plans.smooth_test import smooth_test_answer


def stretch(folder, waiting_w, step_s=3.0, wait_s=1.0):
    """Ten steps that work at 700 W. The sensor has a new reading every 100 ms, 30 ms old."""
    rows = ["timestamp, index, power.draw.instant [W]"]
    for row in range(round(1000 * step_s)):
        read_s = row // 10 / 10
        watts = waiting_w if (read_s - 0.03) % step_s >= step_s - wait_s else 700
        rows.append(f"{stamp(row / 100)}, 0, {watts + row // 10 % 2 / 100:.2f} W")
    (log := folder / f"{waiting_w}.csv").write_text("\n".join([*rows, "2026/03/17 12:0"]))
    ends = NOON + step_s * np.arange(1, 11)
    return TrainingStretch(ends - wait_s, ends, *read_power_log(log))


@pytest.mark.parametrize(
    ("held_w", "step_s", "misses"),
    [(460, 3.06, []), (430, 3, ["floor"]), (400, 3, ["floor", "swing"]), (467, 3.1, ["speed"])],
)
def test_each_target_can_be_missed(tmp_path, held_w, step_s, misses):
    trial = SmoothTrial(1, 467, stretch(tmp_path, 120), stretch(tmp_path, held_w, step_s))

    answer, figures = smooth_test_answer("H100", 700, [trial])

    (found,) = figures["trials"]
    assert [found[key] for key in ("floor_error", "swing_left", "slowdown")] == pytest.approx(
        [held_w / 467 - 1, (700 - held_w) / 580, step_s / 3 - 1], abs=1e-4
    )
    assert (found["misses"], figures["ok"]) == (misses, not misses)
    assert answer.verdict.text.startswith("Missed" if misses else "The floor holds")


def test_a_floor_that_no_reading_saw_is_a_miss(tmp_path):
    plain, filled = (stretch(tmp_path, watts, wait_s=0.03) for watts in (120, 467))

    assert "floor" in SmoothTrial(0.03, 467, plain, filled).misses


def test_its_log_can_be_replayed(tmp_path):
    stretch(tmp_path, 120)

    found = summary(tmp_path, tmp_path / "120.csv")

    assert found["power"]["mean_w"] == pytest.approx((2 * 700 + 120) / 3, rel=0.01)


def test_a_driver_with_no_instant_power_is_quoted(tmp_path):
    (log := tmp_path / "log.csv").write_text('Field "power.draw.instant" is not valid.\n')

    with pytest.raises(RunError, match=r"is not valid\.; upgrade the driver"):
        read_power_log(log)


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [([], 1, ("not installed", "sees no NVIDIA GPU")), (["--wait", "250"], 2, ("check its unit",))],
)
def test_with_no_gpu_it_says_why_and_leaves_nothing(tmp_path, monkeypatch, flags, code, words):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    done = wattkeep("smooth-test", *flags, cwd=tmp_path)

    assert (done.returncode, any(each in done.stderr for each in words)) == (code, True)
    assert list(tmp_path.iterdir()) == []
