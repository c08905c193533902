import msgspec
import pytest

from tests.support import runs
from tests.support.runs import T0, f32, power
from wattkeep.model.messages.conditions import Severity
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import PowerRows
from wattkeep.schema.settings import Settings
from wattkeep.store.recent import RecentRun
from wattkeep_sinks.views.dashboard.state import DashboardState
from wattkeep_sinks.views.dashboard.views import VIEWS

UNDER = {"rpp-a": "rpp", "rpp-b": "rpp", "rack-1": "rack", "rack-2": "rack"}


def second(s, watts=800, coverage=1):
    known = {"coverage": coverage, "covered_s": int(coverage > 0)}
    return [power(s, watts, **known), power(s, watts, "msb", "msb", 1000, **known)]


def rollup(s, watts=400, devices=tuple(UNDER)):
    figures = (f32(*[each] * len(devices)) for each in (watts, watts, 600, 1, 10))
    return PowerRows(T0 + s, 10, devices, tuple(UNDER[each] for each in devices), *figures)


CALM = [*(each for s in range(30) for each in second(s)), rollup(10)]


@pytest.fixture
async def live():
    """Gives a board that shows results, `late_s` after the tick 30 was due."""
    record = RecentRun(runs.small_site(), Settings(), Origin.LIVE, "small")
    await record.start()

    def board_of(results, late_s=0):
        record.offer(results, T0 + 31 + late_s)
        board = DashboardState(dated=True, clock=lambda: T0 + 31 + late_s)
        board.show(record)
        return board

    yield board_of
    await record.close()


def plain(answer):
    return msgspec.json.decode(msgspec.json.encode(answer))


VERDICTS = {
    "calm": ([], "good", "Within every limit, with nothing capped"),
    "capped": ([runs.cap(5, "a", 900)], "good", "by capping 1 job"),
    "released": ([runs.cap(5, "a", 900), runs.cap(9, "a", None)], "good", "nothing capped"),
    "near": (second(30, 980), "warning", "Close to a limit at msb"),
    "over": (second(30, 1010), "critical", "Overload: msb is at 101.0%"),
    "over-though-partial": (second(30, 1010, 0.5), "critical", "Overload"),
    "partial": (second(30, 400, 0.5), "warning", "readings are missing under msb"),
    "silent": (second(30, 800, 0), "critical", "no readings are coming in"),
    "rollup-over": ([rollup(20, 660, ("rpp-b",))], "warning", "rpp-b peaked at 110.0%"),
    "rollup-old": ([*second(40), rollup(30, 1, ("rpp-a",))], "plain", "reading of 3 devices"),
    "paging": ([runs.alert(3, None, severity=Severity.CRITICAL)], "critical", "overload on msb"),
    "resolved": ([runs.alert(3, 9, severity=Severity.CRITICAL)], "good", "Within every limit"),
}


@pytest.mark.parametrize("case", VERDICTS)
async def test_the_verdict_is_good_only_when_all_is_measured_and_within_its_limit(live, case):
    results, tone, words = VERDICTS[case]
    verdict = live([*CALM, *results]).answer("overview")["status"]["verdict"]
    assert (verdict["tone"], words in verdict["text"]) == (tone, True), verdict


async def test_a_backlog_is_stale_although_its_results_have_just_come(live):
    status = live(CALM, late_s=40).answer("overview")["status"]
    assert (status["stale"], status["verdict"]["tone"]) == (True, "critical")
    assert status["verdict"]["text"] == "Unknown: the newest data is 41 s old"


async def test_a_rollup_gives_its_age_and_is_unknown_once_its_msb_is_silent(live):
    (panel, _) = live(CALM).answer("tree", "msb")["view"]["groups"][0]["tiles"]
    assert (panel["when"], panel["strips"][0]["shares"]) == (
        "peak over 10 s, 10 s old",
        [0.667, 0.667],
    )
    domains = live([]).answer("overview")["view"]["domains"]
    assert domains["rollups"] == "Under the MSBs: peak over 10 s, 10 s old."
    (panel, _) = live(second(30, coverage=0)).answer("tree", "msb")["view"]["groups"][0]["tiles"]
    assert (panel["share"], panel["strips"][0]["shares"]) == (None, [None, None])


async def test_the_cost_is_the_modelled_slowdown_over_all_the_sites_gpus(live):
    slowed = msgspec.structs.replace(runs.cap(5, "a", 900), speed=0.85)
    findings = live([*CALM, slowed]).answer("overview")["view"]["findings"]
    assert [each.value for each in findings if each.label == "Throughput lost"] == ["10.0%"]


async def test_a_job_that_is_capped_before_its_first_rollup_is_explained(live):
    view = live([*CALM, runs.cap(28, "new", 900)]).answer("job", "new")["view"]
    assert "new was capped at 900 W" in view["headline"]
    assert dict(view["lines"])["Confirmed"].startswith("Not yet")


async def test_a_rack_that_the_latest_placement_leaves_out_has_no_job(live):
    placed = [runs.job_racks(0, {"rack-1": "a", "rack-2": "a"}), runs.job_racks(9, {"rack-2": "b"})]
    board = live([*CALM, *placed])
    rows = {name: board.answer("tree", name)["view"]["listings"][0].rows for name in UNDER}
    assert (rows["rack-1"], [row[0].name for row in rows["rpp-a"]]) == ([], ["b"])


async def test_an_alert_of_an_unknown_rule_is_listed_without_advice(live):
    own = msgspec.structs.replace(runs.alert(2, None, "rpp-a"), rule="my-rule")
    listed = live([*CALM, runs.alert(1, None), own]).answer("alerts")["view"]["alerts"]["listed"]
    assert [(each["rule"], bool(each["next"])) for each in listed] == [
        ("my-rule", False),
        ("overload", True),
    ]


def test_a_finished_run_is_shown_as_it_was_at_any_second(tmp_path):
    board = DashboardState()
    board.show(runs.make_run(tmp_path, [*CALM, runs.alert(5, 9), runs.cap(7, "a", 900)]))

    def seen(at):
        answer = board.answer("overview", at=T0 + at)
        status = answer["status"]
        return status["tick"] - T0, status["alerts"], len(answer["view"]["capped"].rows)

    assert [*map(seen, (-99, 5, 9, 99))] == [(0, 0, 0), (5, 1, 0), (9, 0, 1), (29, 0, 1)]
    assert 'did you mean "rpp-' in board.answer("tree", "rpp-c")["error"]
    assert "is unknown" in board.answer("job", "b")["error"]


@pytest.mark.parametrize("kind", ["older", "links-only", "no-readings"])
def test_every_view_answers_for_a_run_that_lacks_something(tmp_path, kind):
    if kind == "links-only":
        run = runs.links_only_run(tmp_path, [runs.link_fault(3, None, "e0")])
    else:
        results = [*CALM, runs.link_fault(3, None)] if kind == "older" else second(0, coverage=0)
        run = runs.before_grid_control(runs.before_rerouting(runs.make_run(tmp_path, results)))
    board = DashboardState()
    board.show(run)

    answers = {view: plain(board.answer(view)) for view in VIEWS if view != "job"}

    assert [view for view, answer in answers.items() if not answer["view"]] == []
    assert (answers["overview"]["status"]["verdict"]["tone"] == "good") == (kind == "older")
