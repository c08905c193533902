"""`site import` of a real NetBox's saved replies and exports."""

import math
import os

import pytest

from tests.servers.netbox_replies import OLD_TOKEN, REPLIES, TOKEN, netbox_with, saved_objects
from tests.support.outside import wattkeep, wattkeep_json
from wattkeep.schema.site.loading import load_site

FEED_W = math.sqrt(3) * 415 * 60 * 0.8
OVERLAY = """
platform: dgx-h100
devices:
  - {name: ups-a, level: ups, rating: 300kW}
  - {name: ups-b, level: ups, rating: 300kW}
  - {name: Panel A, parent: ups-a, rating: 250A, voltage: 415V, phases: 3}
  - {name: Panel B, parent: ups-b, rating: 250A, voltage: 415V, phases: 3}
"""


@pytest.fixture
def objects():
    return saved_objects()


@pytest.fixture
def url(objects):
    with netbox_with(objects) as url:
        yield url


def with_token(token=TOKEN):
    return os.environ | {"NETBOX_TOKEN": token}


def imported(url, folder, *flags, token=TOKEN):
    said = wattkeep_json(
        "site", "import", "--netbox", url, *flags, cwd=folder, env=with_token(token)
    )
    return said, {each.name: each for each in load_site(folder / "site.yaml").tree.devices}


def named(objects, kind, name, device=None):
    return next(
        each
        for each in objects[kind]
        if each["name"] == name and device in (None, each.get("device", {}).get("name"))
    )


@pytest.mark.parametrize("token", [TOKEN, OLD_TOKEN])
def test_cabled_racks_come_with_their_feeds_and_the_uncabled_one_is_a_warning(url, tmp_path, token):
    said, devices = imported(url, tmp_path, "--platform", "dgx-h100", token=token)

    assert (said["site"]["gpus"], said["site"]["hosts"]) == (48, 6)
    assert devices["r2"].feeds == ("r2-pdu-a", "r2-pdu-b")
    assert devices["r2"].cords == (("all",), ("all",))
    assert devices["r2-pdu-b"].feeds == ("Panel B",)
    assert devices["r2-pdu-b"].rating_w == pytest.approx(FEED_W)
    assert devices["Panel A"].rating_w == math.inf
    assert not [name for name in devices if name.startswith("r4")]
    assert "in r4, no cable leads to r4-gpu1, r4-gpu2, which is left out" in said["notes"]
    assert any("nothing protects Panel A, Panel B" in note for note in said["notes"])
    assert imported(url, tmp_path, token=token)[0]["diff"] == []


def test_a_second_import_keeps_the_overlay_and_shows_what_changed(objects, url, tmp_path):
    (tmp_path / "site.overlay.yaml").write_text(OVERLAY)
    imported(url, tmp_path)
    named(objects, "power-feeds", "r1-A")["amperage"] = 32

    said, devices = imported(url, tmp_path)

    assert (tmp_path / "site.overlay.yaml").read_text() == OVERLAY
    assert devices["Panel A"].feeds == ("ups-a",)
    assert devices["Panel A"].rating_w == pytest.approx(math.sqrt(3) * 415 * 250)
    assert [(line[0], "r1-pdu-a" in line) for line in said["diff"]] == [("-", True), ("+", True)]
    assert "32A" in said["diff"][1]
    assert wattkeep_json("check", "site.yaml", cwd=tmp_path)["findings"] == []


def test_a_file_that_was_edited_is_not_replaced(url, tmp_path):
    imported(url, tmp_path)
    edited = (tmp_path / "site.yaml").read_text() + "limit: 1MW\n"
    (tmp_path / "site.yaml").write_text(edited)

    done = wattkeep("site", "import", "--netbox", url, cwd=tmp_path, env=with_token())

    assert (done.returncode, (tmp_path / "site.yaml").read_text()) == (2, edited)
    assert "--force" in done.stderr


def test_defaults_odd_cords_and_loops_are_never_guessed_at(objects, url, tmp_path):
    untouched = {"voltage": 120, "amperage": 15, "phase": {"value": "single-phase"}}
    named(objects, "power-feeds", "r3-A").update(untouched)
    named(objects, "power-outlets", "out1", "r1-pdu-a")["connected_endpoints"] = None
    looped = named(objects, "power-outlets", "out1", "r4-pdu-a")
    looped["connected_endpoints"] = [named(objects, "power-ports", "inlet", "r4-pdu-a")]
    looped["connected_endpoints_type"] = "dcim.powerport"

    said, devices = imported(url, tmp_path)

    assert devices["r3-pdu-a"].rating_w == math.inf
    assert any("r3-A has NetBox's default" in note for note in said["notes"])
    assert (devices["r1-gpu1"].shares, devices["r1-gpu1"].cords[0]) == ((2, 3), ("L2", "L3"))
    assert any("only some ports of r1-gpu1" in note for note in said["notes"])
    assert "r4-pdu-a" not in devices


@pytest.mark.parametrize(
    ("token", "path", "flags", "cause"),
    [
        ("nbt_key.wrong-secret", "", (), "refuses access (403)"),
        ("", "", (), "NETBOX_TOKEN"),
        (TOKEN, "/elsewhere", (), "does not answer as NetBox does"),
        (TOKEN, "", ("--netbox-site", "moon"), 'no site with the slug "moon"'),
    ],
)
def test_a_refusal_names_its_cause_and_no_secret(url, tmp_path, token, path, flags, cause):
    command = "site", "import", "--netbox", url + path, *flags
    done = wattkeep(*command, cwd=tmp_path, env=with_token(token))

    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert cause in " ".join(done.stderr.split())
    assert "secret" not in done.stderr
    assert "sesame" not in done.stderr


def test_a_mistake_in_the_overlay_is_reported_at_its_line(url, tmp_path):
    (tmp_path / "site.overlay.yaml").write_text(OVERLAY.replace("parent: ups-b", "parent: ups-c"))

    done = wattkeep("site", "import", "--netbox", url, cwd=tmp_path, env=with_token())

    assert done.returncode == 2
    assert 'site.overlay.yaml:7: parent "ups-c" is unknown' in done.stderr


@pytest.mark.usefixtures("objects")
def test_an_export_of_feeds_needs_their_utilisation_or_the_flag(tmp_path):
    whole, view = (REPLIES / f"power-feeds.{each}.csv" for each in ("all-data", "current-view"))

    said = wattkeep_json("site", "import", whole, "--out", "a.yaml", cwd=tmp_path)
    refused = wattkeep("site", "import", view, "--out", "b.yaml", cwd=tmp_path)
    wattkeep_json("site", "import", view, "--derating", "80%", "--out", "b.yaml", cwd=tmp_path)

    one, other = (load_site(tmp_path / name).tree for name in ("a.yaml", "b.yaml"))
    assert one.devices == other.devices
    assert one.rating_w[one.index["r1-pdu-a"]] == pytest.approx(34_501, abs=2)
    assert "a feed that has no cable is left out: r4-A, r4-B" in said["notes"]
    assert (refused.returncode, "--derating" in refused.stderr) == (2, True)
