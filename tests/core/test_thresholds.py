"""A site's own rules, and maintenance windows, through the whole pipeline."""

import pytest
from pydantic import ValidationError

from tests.support.runs import cap, job_power
from wattkeep.core.pipeline import Pipeline
from wattkeep.core.thresholds import Thresholds
from wattkeep.model.messages.commands import Silence
from wattkeep.model.messages.results import Alert, PowerRows
from wattkeep.model.messages.tables import rows
from wattkeep.schema.settings import Settings
from wattkeep.schema.settings.thresholds import Threshold
from wattkeep.schema.site.loading import load_site
from wattkeep_generators.scenario import load_scenario
from wattkeep_generators.simulator import DEFAULT_START, Simulator

T0 = 1_800_000_000


def settings(*rules):
    return Settings.model_validate({"alerts": {"thresholds": rules}})


def test_rules_on_the_results_of_every_stage_raise_alerts_and_a_window_is_one_too():
    site = load_site("hall")
    share = {"result": "power", "column": "power_w", "of": "limit_w", "above": "95%"}
    chosen = settings(
        {"name": "msb-full", **share, "where": {"level": "msb"}, "for_s": "5s"},
        {"name": "rack-hot", "result": "p70", "column": "p70_w", "above": "1kW"},
        {"name": "thin", "result": "rack_capacity", "column": "capacity", "below": 1},
        {"name": "never", "result": "job", "column": "draw_w", "above": "5kW"},
    )
    pipeline, outputs = Pipeline(site, chosen), []
    orders = [Silence(DEFAULT_START, DEFAULT_START + 5, DEFAULT_START + 9, ("sb-1-*",))]
    for given in Simulator(site, load_scenario("demo"), chosen):
        outputs += pipeline.step(given.tick, given.frames, orders)
        orders = []
    alerts = {each.id: each for each in outputs if isinstance(each, Alert)}.values()
    totals = [row for each in outputs if isinstance(each, PowerRows) for row in rows(each)]
    over = [row[0] for row in totals if row[2] == "msb-1" and row[4] > 0.95 * row[6]]

    def of(rule):
        return [each for each in alerts if each.rule == rule]

    first = next(tick for tick in over if set(range(tick - 5, tick)) <= set(over))
    assert min(each.start for each in of("msb-full") if each.subject == "msb-1") == first
    assert sorted(each.subject for each in of("rack-hot")) == ["msb-1", "msb-2"]
    assert " more." in of("rack-hot")[0].summary
    assert of("thin")[0].subject.startswith("rack-")
    assert of("thin")[0].end
    assert not of("never")
    ((subject, *window),) = [(each.subject, each.start, each.end) for each in of("maintenance")]
    assert (subject, window) == ("sb-1-*", [DEFAULT_START + 5, DEFAULT_START + 9])


def test_a_breach_by_a_job_that_has_gone_lapses_and_one_by_a_cap_stands_until_it_changes():
    rules = Thresholds(
        [
            Threshold(name="draw", result="job", column="draw_w", above=900),
            Threshold(name="deep", result="cap", column="cap_w", below=700),
        ]
    )

    def at(second, *results):
        rules.see(T0 + second, results)
        return [(each.rule, each.summary) for each in rules.conditions(T0 + second)]

    assert at(0, job_power(0, "a", 1000), cap(0, "a", 600)) == [
        ("deep", "The cap_w of a is 600 W, below 700 W."),
        ("draw", "The draw_w of a is 1000 W, above 900 W."),
    ]
    assert len(at(10, job_power(10, "a", float("nan")), job_power(10, "b", 1))) == 2
    assert [rule for rule, _ in at(200)] == ["deep"]
    assert at(201, cap(201, "a", None)) == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"result": "powr"}, 'did you mean "power"'),
        ({"column": "device"}, "column of numbers"),
        ({"where": {"levl": "msb"}}, 'did you mean "level"'),
        ({"above": None}, "give `above` or `below`"),
        ({"above": "hot"}, "is no bound"),
        ({"below": 2}, "every value"),
        ({"name": "overload"}, "is taken"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(change, message):
    with pytest.raises(ValidationError, match=message):
        settings({"name": "mine", "result": "power", "column": "power_w", "above": 1} | change)
