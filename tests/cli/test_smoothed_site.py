"""The scenario `oscillation` at full size, through the commands."""

import pytest

from tests.support.outside import wattkeep, wattkeep_json


def judged(folder, *flags):
    summary = wattkeep_json(
        "simulate", "oscillation", "--site", "150mw", "--out", "run", *flags, cwd=folder
    )
    return summary, wattkeep("compliance", "run", "--profile", "ercot", "--strict", cwd=folder)


def test_without_the_smoother_the_site_fails_ercot(tmp_path):
    summary, verdict = judged(tmp_path, "--set", "smoother.enabled=false", "--duration", "5m")

    assert verdict.returncode == 1, verdict.stderr
    assert "fail" in verdict.stdout.lower()
    assert "pretrain" in verdict.stdout
    assert summary["score"]["smoothing_kwh"] == 0


def test_with_the_smoother_it_passes_and_states_the_energy(tmp_path):
    summary, verdict = judged(tmp_path)

    assert verdict.returncode == 0, verdict.stdout + verdict.stderr
    assert summary["score"]["smoothing_energy"] == pytest.approx(0.02, abs=0.01)
    assert not [alert for alert in summary["alerts"] if alert["rule"] == "swing-limit"]
