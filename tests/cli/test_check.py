import json

import pytest

from tests.support.outside import wattkeep, wattkeep_json

# 17 kW and 36 GPUs at 1200 W are 60.2 kW: 120.4% of the rating, which it holds for 40.7 s.
SITE = """\
name: lab
platform: catalina
devices:
  - {name: "[red]main", level: msb, rating: 50kW}
  - {name: r1, level: rack, parent: "[red]main"}
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "lab.yaml").write_text(SITE)
    return tmp_path


def test_a_safe_site_is_described(folder):
    verdict = wattkeep_json("check", "lab.yaml", cwd=folder)

    assert (verdict["ok"], verdict["findings"], verdict["site"]["gpus"]) == (True, [], 36)
    assert verdict["fallback_caps_w"] == [33_000 // 36] * 2
    assert verdict["tightest"][0]["power_w"] == 60_200
    assert verdict["tightest"][0]["trip_s"] == pytest.approx(40.7, abs=0.05)


def test_a_long_lease_is_refused_with_exit_1_and_names_stay_text(folder):
    done = wattkeep("check", "--site", "lab.yaml", "--set", "lease.lease_s=30s", cwd=folder)

    assert done.returncode == 1
    assert "error: [red]main: at full draw it carries 60.2 kW" in done.stdout
    assert "Refused, with 1 error" in done.stdout


def test_a_deployment_file_gives_the_site_and_the_settings(folder):
    (folder / "live.yaml").write_text("site: lab.yaml\nsettings: {lease: {ramp_s: 20s}}\n")

    done = wattkeep("check", "--config", "live.yaml", "--json", cwd=folder)

    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["severity"], finding["subject"]) == (1, "error", "[red]main")


def test_a_malformed_site_exits_2_with_every_error(folder):
    (folder / "lab.yaml").write_text(SITE + "  - {name: r1, level: rack, parent: nowhere}\n")

    done = wattkeep("check", "lab.yaml", cwd=folder)

    assert (done.returncode, done.stdout, done.stderr.count("lab.yaml:6:")) == (2, "", 2)


@pytest.mark.parametrize("arguments", [[], ["row", "--site", "hall"]])
def test_exactly_one_site_is_checked(tmp_path, arguments):
    done = wattkeep("check", *arguments, cwd=tmp_path)

    assert (done.returncode, done.stdout) == (2, "")
