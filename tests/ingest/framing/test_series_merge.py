"""Several series for one device are parts, copies or a conflict, and never hide power."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.live_site import LiveSite

ONE_RACK = """\
version: 1
name: lab
platform: h100
devices:
  - {name: main, level: msb, rating: 38kW, meter: false}
  - {name: r1, level: rack, parent: main, gpus: 56, psus: 0, load: 2kW}
"""


def meter(tags, power_w):
    return f"meter,device=r1{tags} power_w={power_w}"


def parts(tag, values, total_w=40_000):
    return [meter(f",{tag}={value}", total_w / len(values)) for value in values]


@pytest.mark.parametrize(
    "lines",
    [
        parts("feed", "AB"),
        parts("phase", ["L1", "L2", "L3"]),
        parts("line", "123"),
        parts("outlet", range(1, 25)),
        [meter(f",feed={feed},phase={line}", 40_000 / 6) for feed in "AB" for line in "ABC"],
    ],
    ids=["feeds", "phases", "lines", "outlets", "phases of feeds"],
)
def test_parts_add_up_and_an_overload_among_them_is_capped(tmp_path, lines):
    site = LiveSite(tmp_path, ONE_RACK).run(15, lines)
    assert site.power_w("r1") == pytest.approx(40_000)
    assert site.caps["unknown@r1"] < 700
    assert site.rejects == []
    assert all(power_w > 39_999 for power_w, coverage in site.readings("r1") if coverage == 1)


def test_a_total_is_not_added_to_its_own_parts(tmp_path):
    lines = [*parts("phase", "123", 30_000), meter(",phase=total", 30_100)]
    assert LiveSite(tmp_path, ONE_RACK).run(10, lines).power_w("r1") == 30_100


def test_a_sum_counts_only_while_all_its_parts_report(tmp_path):
    lines = parts("outlet", "123", 30_000)
    site = LiveSite(tmp_path, ONE_RACK).run(10, lines).run(25, lines[:2])
    assert site.power_w("r1") is None
    assert "outlet=3" in site.firing["parts-missing", "r1"]
    assert all(power_w == 30_000 for power_w, coverage in site.readings("r1") if coverage == 1)
    assert site.run(3, lines).power_w("r1") == 30_000


@pytest.mark.parametrize("lines", [parts("feed", "AB")[:1], parts("phase", "123")[:2]])
def test_one_feed_of_a_rack_or_two_phases_never_pass_for_the_whole(tmp_path, lines):
    site = LiveSite(tmp_path, ONE_RACK).run(25, lines)
    assert site.power_w("r1") is None
    assert ("parts-missing", "r1") in site.firing


@pytest.mark.parametrize("order", [1, -1])
def test_any_other_second_series_makes_the_sensor_untrusted_and_both_are_named(tmp_path, order):
    lines = [meter(",side=left", 21_000), meter(",side=right", 19_000)][::order]
    site = LiveSite(tmp_path, ONE_RACK).run(10, lines)
    assert site.power_w("r1") is None
    assert "side=left" in site.firing["series-conflict", "r1"]
    assert "side=right" in site.firing["series-conflict", "r1"]


def test_a_rule_makes_parts_of_series_whose_tag_is_not_known(tmp_path):
    rules = [{"metric": "meter", "reads": "power", "device": "{device}", "parts": 2}]
    lines = [meter(",side=left", 11_000), meter(",side=right", 9000)]
    site = LiveSite(tmp_path, ONE_RACK, rules=rules)
    assert site.run(10, lines).power_w("r1") == 20_000
    assert site.run(10, [*lines, meter(",side=top", 1)]).power_w("r1") is None


def test_a_series_that_takes_over_from_another_is_trusted_once_that_one_has_gone(tmp_path):
    site = LiveSite(tmp_path, ONE_RACK).run(10, [meter(",collector=old", 20_000)])
    assert site.run(15, [meter(",collector=new", 21_000)]).power_w("r1") == 21_000


def test_a_tag_that_keeps_changing_is_refused_at_a_stated_limit(tmp_path):
    site = LiveSite(tmp_path, ONE_RACK).run(1, [meter(f",id={i}", 5) for i in range(300)])
    assert "more than 256 series" in site.rejects[-1]


MIXED = """\
version: 1
name: lab
platform: h100
devices:
  - {name: main, level: msb, rating: 13kW}
  - {name: r1, level: rack, parent: main, gpus: 8, psus: 0, load: 500W}
  - {name: r2, level: rack, parent: main, gpus: 8, psus: 2, load: 500W}
  - {name: r3, level: rack, parent: main, gpus: 2, psus: 0, meter: false, load: 500W, hosts: n1}
"""
TRUTH_W = {"main": 12_700, "r1": 6000, "r2": 5000, "r3": 1700}
SOUND = [
    ("meter,device=main", "power_w", 12_700),
    ("meter,device=r1", "power_w", 6000),
    ("psu,rack=r2,psu=1", "power_w", 2500),
    ("psu,rack=r2,psu=2", "power_w", 2500),
    ("gpu,host=n1,gpu=0", "power_w", 600),
    ("nvidia_smi,host=n1,index=1", "power_draw", 600),
]
_WORDS = "power pwr cap limit draw w watts kw mw sw reason event min default floor input output "
_WORDS += "total instant usage enforced smoothing factor state avg peak energy current"
_TAGS = "feed phase line outlet inlet bank side unit collector pod sensor GPU_I_ID"
field_names = st.lists(st.sampled_from(_WORDS.split()), min_size=1, max_size=3).map("_".join)
numbers = st.sampled_from([0, 1, 2, 199, 250, 701]) | st.integers(-50, 200_000).map(
    lambda n: n / 10
)
extra_fields = st.dictionaries(
    field_names.filter(lambda name: "power" in name), numbers, max_size=3
)
extra_tags = st.dictionaries(
    st.sampled_from(_TAGS.split()), st.sampled_from(["A", "B", "1", "2", "L3", "total"]), max_size=2
)


def line_of(series, tags, fields):
    tag_text = "".join(f",{tag}={value}" for tag, value in tags.items())
    return f"{series}{tag_text} {','.join(f'{name}={value}' for name, value in fields.items())}"


@st.composite
def noisy_telemetry(draw):
    """Each line beside the second from which it is sent."""
    lines = []
    for series, field, power_w in SOUND:
        tags = draw(st.just({}) | extra_tags)
        lines.append((0, line_of(series, tags, draw(extra_fields) | {field: power_w})))
        for _ in range(draw(st.integers(0, 2))):
            fields = draw(extra_fields) | {field: draw(numbers)}
            lines.append((draw(st.integers(0, 8)), line_of(series, draw(extra_tags), fields)))
    return draw(st.permutations(lines))


def test_sound_telemetry_alone_reads_the_truth(tmp_path):
    lines = [line_of(series, {}, {field: power_w}) for series, field, power_w in SOUND]
    site = LiveSite(tmp_path, MIXED).run(14, lines)
    assert {device: site.power_w(device) for device in TRUTH_W} == TRUTH_W


@given(lines=noisy_telemetry())
def test_no_extra_field_tag_or_series_hides_power_or_moves_a_cap_out_of_range(tmp_path, lines):
    site = LiveSite(tmp_path, MIXED)
    site.run(14, lambda second: [line for start, line in lines if start <= second])
    for device, truth_w in TRUTH_W.items():
        whole_w = [power_w for power_w, coverage in site.readings(device) if coverage == 1]
        assert min(whole_w, default=truth_w) >= truth_w - 0.01, device
    assert 200 <= min(site.every_cap) <= max(site.every_cap) <= 700
