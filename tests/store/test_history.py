"""A live site's history keeps to its retention and its size."""

import numpy as np
import pytest

from tests.support.halls import HALL, T0, site_of
from wattkeep import Settings, open_run
from wattkeep.model.messages.conditions import Severity
from wattkeep.model.messages.results import Alert, PowerRows
from wattkeep.schema.site_config import SiteConfig
from wattkeep.store.history import History

HOUR_S = 3600


@pytest.fixture
def history(tmp_path):
    opened = History(tmp_path, SiteConfig(site_of(HALL), Settings()), "hall")
    alerts = [
        Alert(T0, n, n, "site", Severity.INFO, "", T0, end)
        for n, end in (("open", None), ("over", T0 + 9))
    ]
    opened.write(alerts, T0)
    yield opened
    opened.close()


def write_hour(history, hour):
    names, values = ("site", "r1-a"), np.full((5, 2), 1234.5, np.float32)
    ticks = range(T0 + hour * HOUR_S, T0 + (hour + 1) * HOUR_S)
    history.write(
        [PowerRows(tick, 1, names, ("site", "pdu"), *values) for tick in ticks], ticks[-1]
    )


def kept(folder):
    run = open_run(folder)
    return run.table("power", device="r1-a")["tick"].tolist(), run.table("alert")["id"].tolist()


def test_what_is_older_than_the_retention_goes_unless_it_still_stands(history, tmp_path):
    for hour in range(3):
        write_hour(history, hour)
    history.forget_older_than(HOUR_S)

    assert kept(tmp_path) == (list(range(T0 + 2 * HOUR_S, T0 + 3 * HOUR_S)), ["open"])


def test_the_oldest_rows_give_way_to_the_bound_and_no_more_than_they_must(history, tmp_path):
    for hour, bound in enumerate([2_000_000] * 8 + [1_000_000]):
        write_hour(history, hour)
        history.shrink_to(bound)
        ticks, _ = kept(tmp_path)
        assert (tmp_path / "run.db").stat().st_size <= bound
        assert ticks == list(range(ticks[0], T0 + (hour + 1) * HOUR_S))
    assert (tmp_path / "run.db").stat().st_size > 700_000
    assert kept(tmp_path)[1] == ["open"]


def test_a_bound_that_cannot_be_met_leaves_the_last_minutes(history, tmp_path):
    write_hour(history, 0)
    history.shrink_to(-1)

    assert kept(tmp_path)[0] == list(range(T0 + HOUR_S - 600, T0 + HOUR_S))


def test_rows_from_a_clock_that_jumped_ahead_cost_no_history(history, tmp_path):
    for hour in (0, 10_000):
        write_hour(history, hour)
    history.forget_older_than(2 * HOUR_S)

    assert kept(tmp_path)[0][0] == T0
