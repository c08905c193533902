import json
from bisect import bisect_right

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import runs
from tests.support.runs import T0, job_racks, link_fault, make_run, planes, power, rack_capacity
from wattkeep.model.errors import InputError
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.schema.grid_profile import load_profile
from wattkeep_sinks.views.compliance.verdicts import assess
from wattkeep_sinks.views.dashboard.state import DashboardState
from wattkeep_sinks.views.explain.answers import list_jobs
from wattkeep_sinks.views.report.capacity import job_capacity
from wattkeep_sinks.views.report.page import views

POWER = [power(second, 500) for second in range(20)]
RACKS = {"east": ("e1", "e2"), "west": ("w1", "w2")}


def two_domains():
    devices = []
    for msb, racks in RACKS.items():
        devices += [Device(msb, Level.MSB), Device(f"{msb}-rpp", Level.RPP, (msb,))]
        devices += [Device(rack, Level.RACK, (f"{msb}-rpp",), gpus=4) for rack in racks]
    return Site("two", build_tree(devices))


def each_second(line):
    places = (bisect_right(line["t"], T0 + second) - 1 for second in range(20))
    return [line["y"][at] if 0 <= at < len(line["t"]) - 1 else None for at in places]


def rows_of(shown, title):
    return next((each["rows"] for each in shown["listings"] if each["title"] == title), None)


def changes(racks, values):
    change = st.dictionaries(st.sampled_from(racks), st.sampled_from(values), min_size=1)
    return st.dictionaries(st.integers(0, 19), change, min_size=1, max_size=5)


@settings(max_examples=40)
@given(
    placements=st.tuples(*(changes(racks, "ab") for racks in RACKS.values())),
    capacities=changes(("e1", "e2", "w1", "w2"), (0, 0.5, 0.875, 1)),
)
def test_a_job_has_the_capacity_of_its_worst_rack_each_second(
    tmp_path_factory, placements, capacities
):
    results = [job_racks(*each) for domain in placements for each in domain.items()]
    results += [rack_capacity(*each) for each in capacities.items()]
    run = make_run(tmp_path_factory.mktemp("run"), results, two_domains())

    expected, capacity, east, west = {"a": [], "b": []}, {}, {}, {}
    for second in range(20):
        east, west = placements[0].get(second, east), placements[1].get(second, west)
        capacity |= capacities.get(second, {})
        for job, seconds in expected.items():
            racks = [rack for rack, holder in (east | west).items() if holder == job]
            seconds.append(min((capacity.get(rack, 1) for rack in racks), default=None))

    drawn = (job_capacity(run, T0 + 20) or {"worst": []})["worst"]
    assert {each["name"]: each_second(each["capacity"]) for each in drawn} == {
        job: seconds for job, seconds in expected.items() if set(seconds) - {1, None}
    }


def test_the_job_that_lost_most_gpu_time_comes_first(tmp_path):
    results = [job_racks(0, {"e1": "small"}), job_racks(0, {"w1": "wide", "w2": "wide"})]
    results += [rack_capacity(5, {"e1": 0.75, "w1": 0.8125})]
    drawn = job_capacity(make_run(tmp_path, results, two_domains()), T0 + 20)["worst"]
    assert [each["name"] for each in drawn] == ["wide", "small"]


def test_of_48_networks_only_the_worst_planes_are_drawn(tmp_path):
    results = [planes(0, *[1] * 8, network=f"n{i}") for i in range(48)]
    results += [planes(10, 1, 1 - i / 64, *[1] * 6, network=f"n{i}") for i in range(48)]
    view = views(make_run(tmp_path, POWER + results))["timeline"]["plane_capacity"]
    assert view["total"] == 47
    assert [each["name"] for each in view["worst"]] == [f"n{47 - i}/plane1" for i in range(8)]
    assert each_second(view["worst"][7]["capacity"]) == [1] * 10 + [0.375] * 10


def test_a_healthy_fabric_adds_nothing(tmp_path):
    results = [planes(0, 1, 1), job_racks(0, {"rack-1": "a"}), runs.repairs(0, {})]
    shown = views(make_run(tmp_path, POWER + results))
    timeline = shown["timeline"]
    assert (timeline["plane_capacity"], timeline["job_capacity"]) == (None, None)
    assert timeline["lanes"] == shown["listings"] == []


def test_a_reboot_is_not_crowded_out_by_routine_flaps(tmp_path):
    results = [link_fault(1, 9, f"up-{i}", "flapping", flaps=3) for i in range(200)]
    results += [link_fault(5, 6, "t1-4", "reboot", links=512), runs.repairs(9, {"up-7": 3})]
    shown = views(make_run(tmp_path, POWER + results))
    details = {event["detail"] for event in shown["timeline"]["lanes"][0]["events"]}
    assert details == {"reboot; rerouted; 512 links", "flapping; rerouted; 3 flaps"}
    first = rows_of(shown, "Link faults")[0]
    assert first == (
        "t1-4",
        "reboot",
        "rerouted",
        "512",
        "0",
        {"text": "08:00:05", "at": 1_800_000_005},
        "1 s",
    )
    assert rows_of(shown, "Repair list") == [("1. up-7", "3", "3", "15 s")]


def test_the_live_repair_list_has_open_faults_first(tmp_path):
    results = [link_fault(2, None, "up-1"), runs.repairs(3, {"up-7": 3})]
    (live := DashboardState()).show(
        make_run(tmp_path, [*results, link_fault(8, 9, "up-9")], runs.ports_site())
    )

    repairs = live.answer("fabric", at=T0 + 5)["view"]["listings"][-1]

    assert [row[0] for row in repairs.rows] == ["1. up-1", "2. up-7"]


def test_a_run_from_before_rerouting_still_opens(tmp_path):
    run = runs.before_rerouting(make_run(tmp_path, [*POWER, link_fault(1, 9), planes(1, 0.5)]))
    assert run.table("repair").empty
    assert run.table("job_rack", job="a").empty
    assert run.table("link_fault")["flaps"].isna().all()
    shown = json.loads(json.dumps(views(run), allow_nan=False))
    assert shown["timeline"]["lanes"][0]["events"][0]["detail"] == "down; rerouted"
    assert rows_of(shown, "Link faults")[0][3:5] == ["–", "–"]


def test_link_counters_alone_lead_with_their_faults_over_the_whole_input(tmp_path):
    results = [link_fault(30, 40, "e1", action="reported"), runs.alert(30, 40)]
    read = {"start": "2027-01-15T08:00:00Z", "duration_s": 90}
    shown = views(runs.links_only_run(tmp_path, results, input=read))
    assert shown["verdict"]["text"] == "1 link fault on e1"
    assert [each["label"] for each in shown["findings"]] == ["Links", "Alerts"]
    assert [each["title"] for each in shown["listings"]] == ["Link faults", "Alerts"]
    assert (shown["timeline"]["start"], shown["timeline"]["end"]) == (T0, T0 + 90)


def test_clean_link_counters_say_that_nothing_was_found(tmp_path):
    shown = views(runs.links_only_run(tmp_path, []))
    assert shown["verdict"] == {"text": "No link fault was found", "tone": "good"}
    assert shown["timeline"] is None


@pytest.mark.parametrize("ask", [list_jobs, lambda run: assess(run, load_profile("ercot"))])
def test_questions_about_power_are_refused_on_link_counters(tmp_path, ask):
    with pytest.raises(InputError, match="link data only"):
        ask(runs.links_only_run(tmp_path, [link_fault(1, 2)]))


def test_an_open_fault_that_the_stored_list_holds_already_counts_once(tmp_path):
    results = [link_fault(2, None, "up-1"), runs.repairs(3, {"up-1": 1}), link_fault(8, 9, "up-9")]
    (live := DashboardState()).show(make_run(tmp_path, results, runs.ports_site()))

    (row,) = live.answer("fabric", at=T0 + 5)["view"]["listings"][-1].rows

    assert row[:2] == ("1. up-1", "1")
