"""Every query of the dashboards, against a real InfluxDB. Grafana itself is not run."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest
import yaml

from tests.docker.grafana import DASHBOARDS, PANELS, View, columns_filled, columns_used
from tests.docker.services import DOCKER
from tests.servers.deployment import write_deployment
from tests.support.outside import wattkeep_json
from wattkeep.store.reading import open_run

pytestmark = pytest.mark.servers

# As a pattern, this would match the other run's name and not its own.
RUN, OTHER_RUN = "what.if+", "what-if"
# Dashboards that the first run would leave empty.
OWN_RUNS = {
    "supply": ("feeds", "ups-loss", "--duration", "150s"),
    "cooling": ("leak", "coolant-loss", "--duration", "100s"),
}
SITES = {"feeds": "mixed", "leak": "hall"}


@pytest.fixture(scope="module")
def influx(influxd):
    influxd.query("CREATE DATABASE dashboards")
    return replace(influxd, bucket="dashboards")


@pytest.fixture(scope="module")
def run(influx, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboards")
    config = write_deployment(folder, influx=influx)
    eventful = Path(__file__).with_name("eventful.yaml")
    for name, *scenario in (
        (RUN, eventful),
        (OTHER_RUN, "steady", "--duration", "20s"),
        *OWN_RUNS.values(),
    ):
        wattkeep_json("simulate", *scenario, "--config", config, "--out", name, cwd=folder)
    return open_run(folder / RUN)


@pytest.fixture
def view(influx, run):
    span = run.summary["input"]
    start_s = int(datetime.fromisoformat(span["start"]).timestamp())
    variables = {"site": "hall", "origin": "simulated", "run": RUN, "job": ".*", "device": "ups"}
    return View(influx, start_s, start_s + int(span["duration_s"]), variables)


@pytest.mark.parametrize("name", PANELS)
def test_a_panel_gets_rows_with_every_column_that_it_uses(view, name):
    if own := OWN_RUNS.get(name.partition("/")[0]):
        view = replace(view, variables=view.variables | {"site": SITES[own[0]], "run": own[0]})
    filled = set()
    for target in PANELS[name]["targets"]:
        rows = view.query(target["query"])
        assert rows, target["query"]
        assert columns_filled(rows) == set(rows[0])
        filled |= set(rows[0])

    assert columns_used(PANELS[name]) <= filled


@pytest.mark.parametrize("tag", ["site", "origin", "run"])
def test_no_panel_shows_what_was_not_chosen(view, tag):
    elsewhere = replace(view, variables=view.variables | {tag: "another"})

    for name, panel in PANELS.items():
        assert not any(elsewhere.query(target["query"]) for target in panel["targets"]), name


@pytest.mark.parametrize("name", DASHBOARDS)
def test_the_variables_offer_what_is_stored(view, name):
    offered = {
        variable["name"]: {row["value"] for row in view.query(variable["query"])}
        for variable in DASHBOARDS[name]["templating"]["list"]
        if variable["type"] == "query"
    }

    assert offered == {
        "site": {"hall", "mixed"},
        "origin": {"simulated"},
        "run": {RUN, OTHER_RUN, "leak"},
    }


@pytest.mark.parametrize("name", DASHBOARDS)
def test_annotations_get_rows_with_their_columns(view, name):
    annotations = DASHBOARDS[name]["annotations"]["list"]

    assert annotations
    for target in (annotation["target"] for annotation in annotations):
        used = {target["titleColumn"], target["textColumn"], *target["tagsColumn"].split(",")}
        assert used <= columns_filled(view.query(target["query"])), target["query"]


@pytest.mark.parametrize("name", DASHBOARDS)
def test_a_dashboard_says_that_its_data_is_simulated(view, name):
    (row,) = view.rows(f"{name}/Data")
    (mapping,) = PANELS[f"{name}/Data"]["fieldConfig"]["defaults"]["mappings"]

    assert mapping["options"][row["origin"]]["text"] == "SIMULATED"


def test_an_alert_that_began_before_the_time_range_is_shown_until_it_resolves(view, run):
    alerts = run.table("alert")
    firing = alerts[alerts["end"].isna()]
    last_second = replace(view, from_s=view.to_s - 1)
    assert 0 < len(firing) < len(alerts)
    assert firing["start"].min() < last_second.from_s

    for panel in ("power/Firing", "power/Alerts"):
        assert sorted(row["summary"] for row in last_second.rows(panel)) == sorted(firing.summary)
    (count,) = last_second.rows("power/Alerts firing")
    assert count["alerts"] == (firing.severity != "info").sum()
    assert len(view.rows("power/Alerts")) == len(alerts)


def test_an_earlier_time_range_counts_the_faults_that_were_open_then(view):
    def open_at(second):
        rows = replace(view, to_s=view.from_s + second).rows("fabric/Open faults")
        return sum(row["faults"] for row in rows)

    assert [open_at(second) for second in (5, 15, 40, 200)] == [0, 1, 2, 1]


def test_the_tightest_devices_are_those_of_the_stored_run(view, run):
    power = run.table("power")
    loads = (power.peak_7s_w / power.limit_w).groupby(power.device).max()

    shown = {row["device"]: row["load"] for row in view.rows("power/Tightest devices")}

    assert shown == pytest.approx(loads.nlargest(15).to_dict())


def test_the_site_is_drawn_against_the_sum_of_its_msbs(view):
    ratings_w = {row["MSB ratings"] for row in view.rows("power/Site power", target=1)}

    assert ratings_w - {None} == {2 * 3_125_000}


def test_everything_reads_the_provisioned_data_source():
    file = DOCKER / "grafana" / "provisioning" / "datasources" / "wattkeep.yaml"
    (source,) = yaml.safe_load(file.read_text())["datasources"]

    for dashboard in DASHBOARDS.values():
        variables = [each for each in dashboard["templating"]["list"] if each["type"] == "query"]
        for reader in (*dashboard["panels"], *dashboard["annotations"]["list"], *variables):
            assert reader["datasource"] == {"type": source["type"], "uid": source["uid"]}
