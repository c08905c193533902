import random

import msgspec
import pytest

from tests.support.sites import settings
from wattkeep.core.domain_stage import DomainStage
from wattkeep.core.pipeline import Pipeline
from wattkeep.core.site_stage import SiteStage
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.frames import Origin, PowerFrame
from wattkeep.model.messages.reports import Deadline, DomainReport
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.wire.codec import encode
from wattkeep_generators.scenario import load_scenario
from wattkeep_generators.simulator import Simulator

HALL = load_site("hall")


@pytest.fixture(scope="module")
def ticks():
    """The power frames of a closed-loop run with an overload, by tick."""
    simulator = Simulator(HALL, load_scenario("demo"), settings(), seed=3, duration_s=130)
    pipeline, recorded = Pipeline(HALL), []
    for given in simulator:
        recorded.append([frame for frame in given.frames if isinstance(frame, PowerFrame)])
        for output in pipeline.step(given.tick, given.frames):
            if isinstance(output, CapCommand):
                simulator.obey(output)
    return recorded


def through(stage, messages):
    return [output for each in messages for output in stage.push(each)] + stage.finish()


def reports_of(ticks):
    outputs = through(
        DomainStage(SiteConfig(HALL, settings()), [0, 1]), (f for row in ticks for f in row)
    )
    return [output for output in outputs if isinstance(output, DomainReport)]


def test_a_domain_gives_the_same_output_alone_as_in_company(ticks):
    together = through(
        DomainStage(SiteConfig(HALL, settings()), [0, 1]), (f for row in ticks for f in row)
    )
    apart = [
        output
        for domain in (0, 1)
        for output in through(
            DomainStage(SiteConfig(HALL, settings()), [domain]), (r[domain] for r in ticks)
        )
    ]

    assert any(each.demands for each in together if isinstance(each, DomainReport))
    assert sorted(map(encode, together)) == sorted(map(encode, apart))


def test_a_tick_seen_twice_is_ignored(ticks):
    repeated = [row for i in range(len(ticks)) for row in (ticks[i], ticks[i], ticks[i // 2])]

    assert list(map(encode, reports_of(repeated))) == list(map(encode, reports_of(ticks)))


def test_the_order_in_which_domains_report_changes_no_decision(ticks):
    reports = reports_of(ticks)
    queues = [[each for each in reports if each.domain == domain] for domain in (0, 1)]
    turns = [report.domain for report in reports]
    random.Random(1).shuffle(turns)
    shuffled = [queues[turn].pop(0) for turn in turns]

    expected, found = (
        through(SiteStage(SiteConfig(HALL, settings())), log) for log in (reports, shuffled)
    )

    assert list(map(encode, found)) == list(map(encode, expected))


def test_the_site_waits_for_every_domain_until_a_deadline(ticks):
    first, second = reports_of(ticks[:1])
    stage = SiteStage(SiteConfig(HALL, settings()))

    assert stage.push(first) == []
    assert any(isinstance(output, CapCommand) for output in stage.push(Deadline(first.tick)))
    (row,) = stage.push(second)
    assert (row.device, row.power_w[0]) == (("msb-2",), pytest.approx(second.power_w))
    assert stage.push(second) == []


def test_a_silent_domain_delays_its_neighbour_only_at_first(ticks):
    stage = DomainStage(SiteConfig(HALL, settings()), [0, 1])

    answered = [[output.tick for output in stage.push(row[0])] for row in ticks[:5]]

    assert answered[:2] == [[], []]
    assert answered[4] == [ticks[4][0].tick]


def test_one_simulated_domain_keeps_a_decision_from_being_live(ticks):
    frames = [msgspec.structs.replace(ticks[0][0], origin=Origin.LIVE), ticks[0][1]]

    outputs = Pipeline(HALL).step(frames[0].tick, frames)

    assert [each.origin for each in outputs if isinstance(each, CapCommand)] == ["simulated"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: {"domain": 7}, "does not serve"),
        (lambda frame: {"layout": 1}, "same site file"),
        (lambda frame: {"sensors": frame.sensors.cut(0, 5)}, "do not fit"),
        (
            lambda frame: {
                "placement": msgspec.structs.replace(frame.placement, rack=frame.placement.rack * 9)
            },
            "do not fit",
        ),
    ],
)
def test_a_frame_that_does_not_fit_is_refused_and_harms_nothing(ticks, change, cause):
    stage, frame = DomainStage(SiteConfig(HALL, settings()), [0]), ticks[0][0]

    with pytest.raises(InputError, match=cause):
        stage.push(msgspec.structs.replace(frame, **change(frame)))

    assert stage.push(frame)[0].coverage == 1


def test_a_command_is_ready_before_the_rest_of_its_tick_and_halving_changes_nothing(ticks):
    reports, setup = reports_of(ticks), SiteConfig(HALL, settings())
    halved, outputs, commands = SiteStage(setup), [], 0
    for report in reports:
        first = halved.begin(report)
        assert [type(each) for each in first] == [CapCommand] * halved.is_half_done
        commands += len(first)
        outputs += [*first, *halved.conclude()]

    assert commands == len(ticks)
    # A second half that is left comes with the next decision.
    lazy = SiteStage(setup)
    late = [output for report in reports for output in lazy.begin(report)] + lazy.finish()
    assert list(map(encode, outputs + halved.finish())) == list(map(encode, late))
