"""The row types of the queries are promises to mypy. Here real rows are held to them."""

import inspect
import sqlite3
from typing import get_type_hints

import msgspec
import pandas as pd
import pytest

from tests.support.outside import ROOT, wattkeep_json
from wattkeep import open_run
from wattkeep.store.queries import alerts, cooling, fabric, grid, jobs, power

QUERIES = [
    query
    for module in (alerts, cooling, fabric, grid, jobs, power)
    for query in vars(module).values()
    if inspect.isfunction(query) and query.__module__ == module.__name__
]
# Only live racks, fast meters, a grid profile, orders, a trip and shedding give these rows, and
# only a long run a job's steps. Their views' tests make them.
NEED_OTHER_RUNS = {
    "steps",
    "sheds",
    "curtailments",
    "power_was_lost",
    "latest_steps",
    "sharing",
    "sample_ranges",
    "fast_samples",
    "floor_changes",
    "highest_floors_w",
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for scenario in ("demo", "coolant-loss"):
        flags = "--site", "row", "--set", "cooling.max_pue=1.01", "--out", scenario
        wattkeep_json("simulate", scenario, *flags, cwd=folder)
    return [open_run(each) for each in folder.iterdir()]


def questions(run):
    """Arguments by name: for a cut, and for every tenth second."""
    ticks, (cut, *_) = power.power_ticks(run), jobs.cap_changes(run, None)
    racks = [each["device"] for each in power.devices(run) if each["level"] == "rack"]
    for tick in ticks[::10]:
        yield {
            **{"run": run, "tick": tick, "ticks": ticks, "start": ticks.start, "end": ticks.stop},
            **{"job": cut.job, "device": cut.device, "rack": cut.device, "decided": cut.tick},
            **{"racks": dict.fromkeys(racks, 1.0), "favoured": [], "swing": None, "count": 5},
            **{"span_s": 10, "spans": 1, "least_w": 0, "band_hz": (0, 9)},
        }


@pytest.mark.parametrize("query", QUERIES, ids=lambda query: query.__name__)
def test_an_answer_has_its_declared_type(runs, query):
    promised, answered = (
        get_type_hints(query, vars(inspect.getmodule(query)) | {"pd": pd})["return"],
        False,
    )
    for given in (each for run in runs for each in questions(run)):
        names = inspect.signature(query).parameters
        if query is jobs.latest_placements:
            given["racks"] = list(given["racks"])
        answer = query(**{name: given[name] for name in names})
        if promised in (pd.DataFrame, range):
            answered |= len(answer) > 0
        else:
            msgspec.convert(answer, promised)
            answered |= bool(answer)
    assert answered or query.__name__ in NEED_OTHER_RUNS


def test_a_table_that_the_run_predates_is_empty(runs, tmp_path):
    (tmp_path / "run.db").write_bytes((runs[0].path / "run.db").read_bytes())
    with sqlite3.connect(tmp_path / "run.db") as database:
        database.execute("DROP TABLE job_sharing")

    assert jobs.sharing(open_run(tmp_path)) == []


def test_only_the_store_holds_sql():
    roots = [ROOT / each for each in ("pipeline", "generators", "sinks", "cli")]
    with_sql = [
        path for root in roots for path in root.rglob("*.py") if "SELECT " in path.read_text()
    ]

    with_sql.remove(ROOT / "sinks/wattkeep_sinks/influx/excerpt.py")  # It is InfluxQL.
    assert with_sql
    assert all(path.is_relative_to(ROOT / "pipeline/wattkeep/store") for path in with_sql)
