import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.model.errors import InputError
from wattkeep.schema.documents import builtin_names, parse_document
from wattkeep.schema.platforms import load_platform
from wattkeep.schema.site.loading import build_site, load_site

LAB = """\
version: 1
name: lab
platform: h100
devices:
  - {name: main, level: msb, rating: 100kW, load: 5kW}
  - {name: rpp-3a, level: rpp, parent: main, rating: 50kW}
  - {name: rpp-3b, level: rpp, parent: main, rating: 50kW}
  - {name: 007, level: rack, parent: rpp-3a, second_feed: rpp-3b}
  - {name: no, level: rack, parent: rpp-3a, gpus: 8, psus: 0, load: 4kW}
jobs:
  - {name: train, racks: [007], priority: 5}
trip_curves:
  rpp: [[1.2, 10m], [2, 5s]]
"""


def load(tmp_path, text):
    (tmp_path / "lab.yaml").write_text(text)
    return load_site(tmp_path / "lab.yaml")


@pytest.mark.parametrize(
    ("name", "gpus", "domains", "nics"),
    [
        ("row", 432, 1, 432),
        ("hall", 3_456, 2, 3_456),
        ("150mw", 82_944, 48, 20_736),
        ("million", 995_328, 576, 20_736),
        ("fabric131k", 131_072, 64, 131_072),
    ],
)
def test_built_in_sites_have_their_stated_size(name, gpus, domains, nics):
    site = load_site(name)

    assert (site.gpus, site.domains, site.networks[0].nics) == (gpus, domains, nics)
    assert 950 <= site.fallback_share * 1200 < 1000


def test_the_150mw_site_carries_the_stated_loads():
    tree = load_site("150mw").tree

    assert tree.rating_w[tree.heads].sum() == 150e6
    assert tree.load_w.sum() / len(tree.racks) == pytest.approx(17_000 + 12_400, abs=1)


def test_every_built_in_platform_runs_at_full_speed_at_its_highest_limit():
    platforms = [load_platform(name) for name in builtin_names("hardware")]

    assert [each.name for each in platforms] == builtin_names("hardware")
    assert all(each.speed(each.max_cap) == 1 for each in platforms)


def test_a_site_written_device_by_device_splits_load_between_feeds(tmp_path):
    site = load(tmp_path, LAB)

    assert site.tree.names == ("main", "rpp-3a", "rpp-3b", "007", "no")
    assert site.tree.sum_up(site.tree.load_w).tolist() == [23e3, 11e3, 7e3, 14e3, 4e3]
    assert [job.name for job in site.placements[0].jobs] == ["train", "unknown@no"]


def test_the_fallback_fills_the_tightest_device_exactly(tmp_path):
    site = load(tmp_path, LAB.replace("rating: 50kW", "rating: 23kW"))

    # rpp-3a: 11 kW beside 16 + 8 GPUs, which leaves 500 W for each.
    assert site.fallback_share * 700 == pytest.approx(500)


def test_trip_times_are_log_interpolated_between_the_users_points(tmp_path):
    curve = load(tmp_path, LAB).trip_curves[2]

    found_s = curve.trip_s(np.array([1, 1.2, 1.6, 2]))

    assert found_s == pytest.approx([np.inf, 600, (600 * 5) ** 0.5, 5])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("parent: rpp-3a, gpus", "parent: rpp-3c, gpus", ':9: parent "rpp-3c" is unknown; did you'),
        ("rating: 100kW", "rating: 100kVA", ":5: devices.rating: this is not a power"),
        ("rating: 100kW", "ratng: 100kW", ':5: key "devices.ratng" is unknown; did you mean'),
        (", rating: 100kW", "", ':5: "main" has no rating'),
        ("name: rpp-3b", "name: rpp-3a", ':7: the name "rpp-3a" is taken'),
        ("name: no", "name: site", ':9: the name "site" is taken'),
        ("parent: main", "parent: rpp-3b", ':6: "rpp-3b" .rpp. is not above'),
        ("second_feed: rpp-3b", "second_feed: rpp-3a", ":8: the second feed is the same"),
        ("load: 5kW", "load: 5MW", ":5: the load beside the GPUs fills the whole rating"),
        ("[007]", "[008]", ':11: rack "008" is unknown'),
        ("h100", "h101", ':3: platform "h101" is unknown; did you mean "h100"'),
        ("version: 1", "version: 3", ":1: version: this wattkeep reads versions 1 to 2, not 3"),
        ("name: lab", "name: lab\nname: again", ':3: "name" is already set on line 2'),
        ("[2, 5s]", "[2, 11m]", ":13: trip_curves.rpp: a higher load must trip sooner"),
        ("jobs:", "jobs: [", ":11: not valid YAML"),
        ("psus: 0", "hosts: g[1-2]", ":9: not valid YAML.*put quotes round a range"),
        ("name: lab", "name:\xa0lab", ":3: not valid YAML.*a no-break space"),
        ("name: lab", "name: l\u200bab", ":2: name: .*invisible character U.200B"),
        (LAB, "", ":1: the file is empty"),
        (LAB, "a: &a [*a]", ":1: more than 32 levels"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"lab.yaml{message}"):
        load(tmp_path, LAB.replace(old, new))


def test_all_mistakes_are_reported_at_once(tmp_path):
    with pytest.raises(InputError) as caught:
        load(tmp_path, LAB.replace("parent: main", "parent: mian").replace("[007]", "[x]"))

    assert [line.split(":")[1] for line in str(caught.value).splitlines()] == ["6", "7", "11"]


def mistakes(text):
    with pytest.raises(InputError) as caught:
        build_site(parse_document(text, "lab.yaml"))
    return str(caught.value).splitlines()


def test_bad_values_an_unknown_platform_and_bad_wiring_come_in_one_run():
    text = LAB.replace("h100", "h101").replace("100kW", "100kVA").replace("rpp-3a, gpus", "x, gpus")

    assert [line.split(":")[1] for line in mistakes(text)] == ["3", "5", "9"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("rating: 100kW", "ratng: 100kW"),
        ("level: msb", "level: main"),
        ("name: no, level: rack", "level: rack"),
        ("gpus: 8, psus: 0", "gpus: many, psus: 0, hosts: 'g[1-3]'"),
        ("racks: [007]", "racks: 007"),
        ("platform: h100", "platform: [h100]"),
        ("{name: no, level: rack, parent: rpp-3a, gpus: 8, psus: 0, load: 4kW}", "no"),
    ],
)
def test_one_bad_value_is_one_message_and_not_its_consequences_too(old, new):
    assert len(mistakes(LAB.replace(old, new))) == 1


def test_hosts_lead_to_their_racks_and_share_the_gpus(tmp_path):
    text = LAB.replace("second_feed: rpp-3b", "hosts: 'g[08-11]'").replace(
        "psus: 0", "hosts: [a, b]"
    )

    site = load(tmp_path, text)

    assert site.hosts == dict.fromkeys(["g08", "g09", "g10", "g11"], "007") | {"a": "no", "b": "no"}
    assert (site.host_gpus["g10"], site.host_gpus["a"]) == (8, 4)


def test_a_host_in_two_racks_and_gpus_that_do_not_divide_are_refused():
    text = LAB.replace("second_feed: rpp-3b", "hosts: 'g[1-3]'").replace("psus: 0", "hosts: g3")

    first, second = mistakes(text)

    assert first.startswith("lab.yaml:8: 32 GPUs do not divide evenly among 3 hosts")
    assert second.startswith('lab.yaml:9: host "g3" is already in rack "007"')


def test_a_count_of_hosts_gives_names(tmp_path):
    board = "{count: 1, rating: 1MW}"
    counts = f"{{msb: {board}, sb: {board}, rpp: {board}, rack: {{count: 2, hosts: 4}}}}"

    site = load(tmp_path, f"name: a\nplatform: h100\ncounts: {counts}")

    assert (len(site.hosts), site.hosts["host-1-1-1-2-4"]) == (8, "rack-1-1-1-2")


@given(st.data())
def test_any_change_to_a_site_file_gives_a_site_or_a_message_with_its_line(data):
    words = re.split(r"([\w.-]+)", LAB)
    others = st.sampled_from([*words[1::2], "", "[]", "{}", "[[1]]", "-1", "hosts", "buildings"])
    for i in data.draw(st.lists(st.sampled_from(range(1, len(words), 2)), max_size=4)):
        words[i] = data.draw(others)
    try:
        lines = [f"lab.yaml:1: {build_site(parse_document(''.join(words), 'lab.yaml')).name}"]
    except InputError as error:
        lines = str(error).splitlines()

    assert all(re.match(r"lab\.yaml:\d+: ", line) for line in lines)
