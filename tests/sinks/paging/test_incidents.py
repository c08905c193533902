"""Timelines: these alerts at these seconds, and what a receiver is told when."""

from dataclasses import replace
from datetime import datetime

import pytest

from tests.sinks.paging.hooks import HALL, notifier, play, queued, span
from tests.support.messages import TICK
from wattkeep.model.topology.places import Places
from wattkeep.model.units import format_time
from wattkeep.schema.alert_rules import RULES

HOOK = {"url": "http://127.0.0.1:1"}
RACK, PANEL, BOARD = "rack-1-1-1-1", "rpp-1-1-1", "sb-1-1"


def second(text):
    return round(datetime.fromisoformat(text).timestamp()) - TICK


@pytest.fixture
def told(tmp_path):
    def run(*spans, route=(), **rest):
        made = notifier(tmp_path, HOOK | dict(route), **rest)
        play(made, spans, range(300))
        run.notices = queued(made)
        return [(second(n["time"]), n["status"], n["rule"], n["subject"]) for n in run.notices]

    return run


def test_an_alert_that_ends_within_its_hold_is_never_told(told):
    assert told(span("no-data", "msb-1", "critical", 0, 20)) == []
    assert told(
        span("no-data", "msb-1", "critical", 0, 20), paging={"hold": {"no-data": "5s"}}
    ) == [
        (5, "firing", "no-data", "msb-1"),
        (20, "resolved", "no-data", "msb-1"),
    ]


def test_a_parent_holds_back_its_children_until_the_last_of_them_ends(told):
    assert told(
        span("overload", "msb-1", "critical", 0, 100),
        span("overload", PANEL, "critical", 60, 150),
        span("capping", RACK, "info", 0, 90),
    ) == [(3, "firing", "overload", "msb-1"), (150, "resolved", "overload", "msb-1")]
    fired, ended = told.notices
    assert (fired["id"], fired["count"], second(ended["end"])) == (ended["id"], 2, 150)
    assert (fired["did"], fired["next"]) == (RULES["overload"].did, RULES["overload"].next)


def test_a_parent_that_comes_after_its_child_pages_no_second_time(told):
    spans = (
        span("overload", BOARD, "critical", 0, 100),
        span("overload", "msb-1", "critical", 50, 120),
    )
    assert [each[:2] for each in told(*spans)] == [(3, "firing"), (120, "resolved")]


@pytest.mark.parametrize(
    "other",
    [("overload", "msb-2"), ("agent-write-failed", RACK), ("swap-node", f"{RACK}/host0")],
    ids=["place", "rule", "host"],
)
def test_another_cause_is_another_incident(told, other):
    told(span("overload", "msb-1", "critical", 0), span(*other, "critical", 10))
    assert [(each["rule"], each["subject"]) for each in told.notices] == [
        ("overload", "msb-1"),
        other,
    ]


def test_silence_everywhere_is_one_page_which_holds_back_no_later_msb(told):
    assert len(told(*(span("no-data", f"msb-{i}", "critical", 0) for i in (1, 2)))) == 1
    assert (told.notices[0]["place"], told.notices[0]["count"]) == ("building-1", 2)
    early = [span("capacity-lost", rack, "warning", 0) for rack in (RACK, "rack-2-1-1-1")]
    assert len(told(*early, span("capacity-lost", "rack-1-4-4-1", "warning", 100))) == 2


def test_a_mild_parent_hides_no_grave_child_however_often_that_returns(told):
    spans = [span("capping", "msb-1", "info", 0)]
    spans += [span("overload", PANEL, "critical", start, start + 20) for start in (50, 200)]
    assert [each[:3] for each in told(*spans)] == [
        (35, "firing", "capping"),
        (53, "firing", "overload"),
        (203, "firing", "overload"),
    ]
    assert told.notices[1]["replaces"] == {
        "rule": "capping",
        "subject": "msb-1",
        "severity": "info",
    }
    assert [each[:2] for each in told(*spans, route={"severity": "critical"})] == [
        (53, "firing"),
        (70, "resolved"),
        (203, "firing"),
        (220, "resolved"),
    ]


@pytest.mark.parametrize(
    ("route", "subjects"),
    [
        ({"places": [BOARD]}, [f"{RACK}/nic0/plane1"]),
        ({"places": ["msb-2"]}, ["msb-2"]),
        ({"rules": ["link-*"]}, [f"{RACK}/nic0/plane1"]),
        ({"severity": "warning"}, ["msb-2", f"{RACK}/nic0/plane1"]),
        ({"severity": "warning", "places": ["msb-2"], "rules": ["link-fault"]}, []),
    ],
)
def test_a_receiver_gets_only_its_rules_severities_and_places(told, route, subjects):
    spans = (
        span("overload", "msb-2", "critical", 0),
        span("link-fault", f"{RACK}/nic0/plane1", "warning", 0),
        span("frozen", "site", "info", 0),
    )
    assert [each[3] for each in told(*spans, route=route)] == subjects


@pytest.mark.parametrize("how", ["file", "order"])
def test_a_silence_holds_back_all_but_an_overload_and_only_while_it_lasts(told, how):
    window = {"start": format_time(TICK), "end": format_time(TICK + 100), "places": [BOARD]}
    spans = [
        span("capacity-lost", RACK, "warning", 5, 50),
        span("agent-write-failed", RACK, "critical", 5),
        span("overload", PANEL, "critical", 60),
        span("swap-node", "rack-1-2-1-1/host0", "critical", 10),
        *[span("maintenance", BOARD, "info", 0, 100)] * (how == "order"),
    ]
    paging = {"silences": [window] * (how == "file")}
    assert [each[::2] for each in told(*spans, route={"severity": "warning"}, paging=paging)] == [
        (13, "swap-node"),
        (63, "overload"),
        (100, "agent-write-failed"),
    ]


async def test_a_successor_resolves_under_the_same_id_and_pages_no_second_time(tmp_path):
    spans, pager = [span("overload", "msb-1", "critical", 0, 50)], {"url": "http://127.0.0.1:2"}
    first = notifier(tmp_path, HOOK, pager, checkpointed=True)
    play(first, spans, range(10))
    assert queued(first) == []
    await first.settle()
    first.stored()
    (page,) = queued(first, 1)
    # The pager has had it, and the other receiver has not. Then that one is taken out of the file.
    await first.routes[1].outboxes["alert"].let_go()

    second = notifier(tmp_path, pager)
    second.resume(await first.settle())
    play(second, spans, range(10, 60))
    assert [(each["id"], each["status"]) for each in queued(second)] == [(page["id"], "resolved")]


def test_the_place_of_racks_is_the_lowest_that_feeds_them_all():
    places = Places(replace(HALL, hosts={"n1": RACK}))
    feeds = HALL.tree.devices[HALL.tree.index[RACK]].feeds
    assert set(places.lineage("n1")) >= {"n1", RACK, *feeds, BOARD, "msb-1", "building-1", "site"}
    assert places.lineage("a job/with a slash")[-1] == "site"

    def common(*names):
        return places.common([places.lineage(name) for name in names])

    assert [common("n1", f"{RACK}/nic0"), common(RACK, PANEL), common(RACK, "job")] == [
        RACK,
        PANEL,
        "site",
    ]
    assert common(RACK, "rack-1-4-4-1") == "msb-1"


def test_every_rule_explains_only_rules_that_exist():
    assert {name for rule in RULES.values() for name in rule.explains} <= RULES.keys()


def test_an_outage_on_a_site_with_no_totals_is_told_though_its_end_is_the_next_result(tmp_path):
    made = notifier(tmp_path, HOOK)
    for each in span("link-fault", "leaf/e0", "warning", 0, 2400):
        made.offer([each])
    assert [each["status"] for each in queued(made)] == ["firing", "resolved"]


def test_a_critical_alert_of_another_cause_pages_and_keeps_no_other_page_open(told):
    assert told(
        span("overload", "msb-1", "critical", 0, 100),
        span("capping", "msb-1", "info", 0, 100),
        span("curtailment-infeasible", "site", "critical", 50, 200),
    ) == [
        (3, "firing", "overload", "msb-1"),
        (53, "firing", "curtailment-infeasible", "site"),
        (100, "resolved", "overload", "msb-1"),
        (200, "resolved", "curtailment-infeasible", "site"),
    ]


def test_an_ordered_silence_holds_back_its_rule_and_no_other(told):
    found = told(
        span("silence", f"sensor-missing at {BOARD}", "info", 0, 100),
        span("silence", "* at msb-2", "info", 0),
        span("sensor-missing", RACK, "warning", 5),
        span("overload", "msb-2", "critical", 5),
    )

    assert [each[::2] for each in found] == [(8, "overload"), (100, "sensor-missing")]


@pytest.mark.parametrize(("is_taken", "pages"), [(False, 2), (True, 1)])
def test_an_acknowledged_incident_that_eases_and_returns_pages_once(told, is_taken, pages):
    taken = [span("acknowledged", "overload:msb-1:0", "info", 10, 50)] * is_taken

    found = told(
        span("overload", "msb-1", "critical", 0, 50),
        span("capping", "msb-1", "info", 0, 200),
        span("overload", "msb-1", "critical", 100, 150),
        *taken,
    )

    assert [each[1] for each in found] == ["firing"] * pages + ["resolved"]
