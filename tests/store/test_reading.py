import json
import math
import os
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from tests.support import runs
from tests.support.runs import T0, alert, cap, make_run, minute, power, small_site
from wattkeep.model.errors import InputError
from wattkeep.model.messages.tables import SCHEMAS, rows
from wattkeep.schema.settings import Settings
from wattkeep.store import writing
from wattkeep.store.reading import open_run


@pytest.mark.parametrize(
    "result",
    [
        power(0, 12.5, limit_w=math.inf, coverage=math.nan),
        minute(0, a=1, b=2),
        runs.job_power(0, "llm", 900),
        cap(0, "llm", None),
        runs.episode(1, None),
        runs.oscillation(1, 30, ongoing=True),
        runs.spectrum(3),
        runs.link_fault(1, 2),
        alert(1, 5),
    ],
    ids=lambda result: type(result).__name__,
)
def test_a_result_is_stored_as_the_rows_of_its_schema(tmp_path, result):
    make_run(tmp_path, [result])
    with closing(sqlite3.connect(tmp_path / "run.db")) as database:
        stored = database.execute(f"SELECT * FROM {SCHEMAS[type(result)].name}").fetchall()
    assert stored == list(rows(result))


@pytest.mark.parametrize("batch_rows", [1, 1000])
def test_a_later_state_replaces_the_earlier_one(tmp_path, monkeypatch, batch_rows):
    monkeypatch.setattr(writing, "BATCH_ROWS", batch_rows)
    run = make_run(tmp_path, [alert(1, None), power(0, 5), power(0, 5), alert(1, 9)])
    assert run.table("alert")["end"].tolist() == [T0 + 9]
    assert len(run.table("power")) == 1


def test_a_numpy_scalar_is_stored_as_a_number(tmp_path):
    run = make_run(tmp_path, [cap(0, "llm", np.int32(900))])
    assert run.query("SELECT typeof(cap_w) AS kind FROM cap")["kind"].tolist() == ["integer"]


def test_the_folder_alone_tells_the_site_settings_and_summary(tmp_path):
    run = make_run(tmp_path, [power(0, 5)])
    devices = run.devices()
    assert devices.loc["rack-2", ["level", "feeds", "gpus"]].tolist() == [
        "rack",
        ("rpp-a", "rpp-b"),
        2,
    ]
    assert devices.loc["msb", "rating_w"] == 1000
    assert math.isnan(devices.loc["site", "rating_w"])
    assert (run.title, run.origin, run.platform) == ("made", "simulated", None)
    assert run.settings.model_dump() == Settings().model_dump()
    assert run.summary == json.loads((tmp_path / "summary.json").read_text())


def test_filters_choose_by_device_level_job_and_time(tmp_path):
    odd = "x'); DROP TABLE power; --"
    results = [power(s, s, name, "rack") for s in range(4) for name in (odd, "rack-2")]
    results += [power(0, 9, "msb", "msb"), cap(0, odd, 900), cap(0, "other", 800)]
    run = make_run(tmp_path, results, small_site(odd))
    chosen = run.table("power", device=odd, start=T0 + 1, end="2027-01-15T09:00:03+01:00")
    assert chosen["power_w"].tolist() == [1, 2]
    assert chosen["time"][0] == pd.Timestamp("2027-01-15T08:00:01Z")
    assert run.table("power", level="msb")["power_w"].tolist() == [9]
    assert len(run.table("power", device=[odd, "msb"])) == 5
    assert run.table("cap", job=odd)["cap_w"].tolist() == [900]


def test_an_episode_is_found_at_any_time_that_it_covers(tmp_path):
    run = make_run(tmp_path, [alert(1, 5), alert(2, 20), alert(3, None), alert(30, 40)])
    assert (run.table("alert", start=T0 + 10, end=T0 + 11)["start"] - T0).tolist() == [2, 3]


def test_an_empty_table_has_its_columns_and_types(tmp_path):
    run = make_run(tmp_path, [])
    assert all(str(run.table(name)["time"].dt.tz) == "UTC" for name in run.tables)
    assert run.table("power")["power_w"].dtype == float


def test_a_wrong_question_says_what_is_wrong(tmp_path):
    run = make_run(tmp_path, [])
    with pytest.raises(InputError, match='did you mean "power"'):
        run.table("powr")
    with pytest.raises(InputError, match="has no job"):
        run.table("power", job="llm")
    with pytest.raises(InputError, match="not a time"):
        run.table("power", start="soon")
    with pytest.raises(InputError, match="readonly"):
        run.query("DELETE FROM device")


def test_a_folder_with_url_characters_opens(tmp_path):
    (folder := tmp_path / "run #1?50%").mkdir()
    make_run(folder, [])
    assert open_run(folder / "run.db").title == "made"


def test_a_missing_run_is_named(tmp_path):
    with pytest.raises(InputError, match="nowhere: no such folder"):
        open_run(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"no run\.db"):
        open_run(tmp_path)


@pytest.mark.parametrize("kept_bytes", [0, 50, 5000])
def test_a_run_cut_short_is_called_damaged(tmp_path, kept_bytes):
    make_run(tmp_path, [power(0, 5)])
    file = tmp_path / "run.db"
    file.write_bytes(file.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match="damaged"):
        open_run(tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    make_run(tmp_path, [])
    with closing(sqlite3.connect(tmp_path / "run.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        open_run(tmp_path)


def test_the_folder_above_the_runs_is_refused_with_the_name_of_the_newest(tmp_path):
    for name, made_s in (("a", 1), ("b", 3), ("c", 2)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "run.db").touch()
        os.utime(tmp_path / name / "run.db", (made_s, made_s))
    with pytest.raises(InputError, match=r"it holds runs; .*/b$"):
        open_run(tmp_path)
