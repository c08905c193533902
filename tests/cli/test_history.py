"""A deployment's history gives the answers that its run's folder gives."""

import asyncio
import json

import pytest
import yaml

from tests.servers.influx import InfluxNode
from tests.support.outside import wattkeep, wattkeep_json
from wattkeep import open_run
from wattkeep.schema.deployment.file import InfluxConfig
from wattkeep.schema.site_config import SiteConfig
from wattkeep_sinks.influx.excerpt import InfluxHistory

DAY = "--start", "2026-01-01", "--end", "2026-01-02"
LATER = "--start", "2026-01-01T00:04:00Z", "--end", "2026-01-01T00:05:00Z"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    with InfluxNode(tmp_path_factory.mktemp("influx")) as node:
        influx = node.database("history")
        sources = {
            "influx": {"influxdb": {"url": influx.url, "bucket": influx.bucket}},
            "folder": {"run": {"folder": "it's a run"}},
            "nothing": {},
        }
        for name, keys in sources.items():
            (folder / f"{name}.yaml").write_text(yaml.safe_dump({"site": "row", **keys}))
        simulate = "simulate", "curtailment", "--config", "influx.yaml"
        wattkeep_json(*simulate, "--out", "it's a run", cwd=folder)
        yield folder


def without(answer, *keys):
    return {key: value for key, value in answer.items() if key not in ("run", "title", *keys)}


@pytest.mark.parametrize("config", ["influx.yaml", "folder.yaml"])
@pytest.mark.parametrize(
    "command",
    [
        ("explain", "--job", "batch-1"),
        ("report", "curtailment", "--min-held", "90%"),
        ("plan", "headroom"),
        ("report", "savings"),
    ],
    ids=lambda each: "-".join(each[:2]),
)
def test_history_gives_the_runs_own_answer(folder, config, command):
    own = wattkeep_json(*command, "it's a run", cwd=folder)

    read = wattkeep_json(*command, "--config", config, *DAY, cwd=folder)

    assert without(read, "plot", "csv") == without(own, "plot", "csv")


def test_with_no_stretch_the_answer_is_of_all_that_the_sites_folder_has_kept(folder):
    own = wattkeep_json("plan", "headroom", "it's a run", cwd=folder)

    read = wattkeep_json("plan", "headroom", "--config", "folder.yaml", cwd=folder)

    assert without(read, "plot", "csv") == without(own, "plot", "csv")


@pytest.mark.parametrize("config", ["influx.yaml", "folder.yaml"])
def test_history_is_judged_against_a_grid_profile_as_the_run_is(folder, config):
    command = "compliance", "--profile", "ercot", "--json"
    sources = ("it's a run",), ("--config", config, *DAY)

    own, read = (json.loads(wattkeep(*command, *each, cwd=folder).stdout) for each in sources)

    assert read["limits"] == own["limits"] != []


@pytest.mark.parametrize("config", ["influx.yaml", "folder.yaml"])
def test_a_cap_from_before_the_stretch_still_stands_in_it(folder, config):
    explain = "explain", "--job", "batch-1", "--at", "00:04:00"
    own = wattkeep_json(*explain, "it's a run", cwd=folder)

    read = wattkeep_json(*explain, "--config", config, *LATER, cwd=folder)

    assert read["cap"]["cap_w"] == own["cap"]["cap_w"]


def test_a_stretch_that_is_too_much_for_one_answer_comes_whole(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("wattkeep_sinks.influx.excerpt._MOST_ROWS", 200)
    run, keys = (
        open_run(folder / "it's a run"),
        yaml.safe_load((folder / "influx.yaml").read_text()),
    )
    history = InfluxHistory(
        InfluxConfig(**keys["influxdb"]), "", SiteConfig(run.site, run.settings)
    )

    asyncio.run(history.copy_excerpt(tmp_path, range(1_767_225_600, 1_767_229_200), None))

    for table in run.tables:
        assert open_run(tmp_path).table(table).equals(run.table(table)), table


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--config", "influx.yaml"), "with --start and --end"),
        (("it's a run", *DAY), "or else --config"),
        (("--config", "influx.yaml", *DAY[:3], "tuesday"), "is not a time"),
        (("--config", "influx.yaml", *DAY[:3], "2026-06-01"), "at most 31 days"),
        (("--config", "influx.yaml", *DAY, "--history", "other"), "then: it's a run"),
        (("--config", "nothing.yaml", *DAY), "no `influxdb`"),
        *(
            (("--config", f"{x}.yaml", "--start", "2025-01-01", "--end", "2025-01-02"), "nothing")
            for x in ("influx", "folder")
        ),
    ],
)
def test_what_cannot_be_read_is_refused(folder, flags, cause):
    done = wattkeep("explain", *flags, cwd=folder)

    assert done.returncode == 2 and cause in done.stderr
