import pytest

from tests.support.outside import ROOT, wattkeep, wattkeep_json
from wattkeep.schema.site.loading import load_site

SHEET = "rack,hosts,panel,panel kW,msb,msb kW,[red]note\nr1,g[1-4],p1,40,main,100,\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "racks.csv").write_text(SHEET)
    return tmp_path


def test_the_site_file_finds_a_platform_file_from_where_it_is_saved(folder):
    (folder / "own.yaml").write_bytes(
        (ROOT / "config/wattkeep_config/hardware/h100.yaml").read_bytes()
    )
    flags = ("--out", "sites/lab.yaml", "--platform", "own.yaml", "--name", "lab")

    result = wattkeep_json("site", "import", "racks.csv", *flags, cwd=folder)

    site = load_site(folder / "sites/lab.yaml")
    assert (site.name, site.gpus, site.hosts["g4"]) == ("lab", 32, "r1")
    assert (result["site"]["gpus"], result["site"]["hosts"]) == (32, 4)
    assert "platform: ../own.yaml" in (folder / "sites/lab.yaml").read_text()


def test_a_file_is_replaced_only_with_force_and_only_by_a_sound_site(folder):
    (folder / "site.yaml").write_text("mine")
    (folder / "bad.csv").write_text(SHEET.replace("40", "x"))

    unforced = wattkeep("site", "import", "racks.csv", cwd=folder)
    bad = wattkeep("site", "import", "bad.csv", "--force", cwd=folder)
    kept = (folder / "site.yaml").read_text()
    forced = wattkeep("site", "import", "racks.csv", "--force", cwd=folder)

    assert (unforced.returncode, bad.returncode, kept) == (2, 2, "mine")
    assert "--force" in unforced.stderr
    assert bad.stderr == 'bad.csv:2: panel kW: "x" is not a number\n'
    assert '"[red]note"' in forced.stdout
    assert load_site(folder / "site.yaml").name == "racks"


def test_check_takes_a_sheet_and_warns_of_strange_hosts_at_any_time(folder):
    rows = "a,g[1-2],,1767225600\nb,g3,,1767225600\nc,x1,1767229200,\n"
    (folder / "jobs.csv").write_text(f"job,hosts,start,end\n{rows}")

    verdict = wattkeep_json(
        "check", "racks.csv", "--platform", "h100", "--jobs", "jobs.csv", cwd=folder
    )

    assert [verdict["jobs"][key] for key in ("listed", "placed", "gpus")] == [3, 2, 24]
    (warning,) = verdict["findings"]
    assert (warning["subject"], "1 host (x1)" in warning["message"]) == ("jobs.csv", True)


def test_check_refuses_a_jobs_floor_that_leaves_no_fallback(folder):
    # 14 kW and 32 GPUs at 600 W are 33.2 kW, on a panel of 33.
    (folder / "racks.csv").write_text(SHEET.replace("40", "33"))
    (folder / "jobs.csv").write_text("job,racks,min_cap\na,r1,600W\n")
    command = ("check", "racks.csv", "--platform", "h100")

    assert wattkeep(*command, cwd=folder).returncode == 0
    assert wattkeep(*command, "--jobs", "jobs.csv", cwd=folder).returncode == 1


def test_check_lists_the_mistakes_of_the_sheet_and_the_jobs_together(folder):
    (folder / "racks.csv").write_text(SHEET.replace("40", "x"))
    (folder / "jobs.csv").write_text("job,hosts\na,\n")

    done = wattkeep("check", "racks.csv", "--jobs", "jobs.csv", cwd=folder)

    places = [line.split(": ")[0] for line in done.stderr.splitlines()]
    assert (done.returncode, places) == (2, ["racks.csv:2", "jobs.csv:2"])
