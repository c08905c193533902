"""Site files of version 2."""

import math

import pytest

from tests.support.halls import HALL, site_of
from wattkeep import InputError, Settings, load_site
from wattkeep.planning.breaker_safety import judge_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.wire.site_config import encode_setup

WIRED = HALL.replace("psus: 0,", "psus: 0, lines: all,")


def findings(text):
    return [
        f"{f.severity}: {f.subject}: {f.message}" for f in judge_site(site_of(text), Settings())
    ]


def test_roots_that_share_a_load_are_one_domain_and_others_are_apart():
    more = "  - {name: far, level: pdu, rating: 50kW}\n  - {name: r2, level: rack, parent: far}\n"
    tree = site_of(HALL + more).tree

    assert [tree.names[head] for head in tree.heads] == ["ups-a+ups-b", "far"]
    assert tree.domain_rating_w.tolist() == [600e3, 50e3]
    assert tree.rating_w[tree.index["r1-a"]] == pytest.approx(math.sqrt(3) * 415 * 48)


@pytest.mark.parametrize(
    ("lines", "expected_w"),
    [("L2", 16 * 415 / math.sqrt(3)), ("c-a", 16 * 415), ("L1-L2-L3", 16 * 415 * math.sqrt(3))],
)
def test_a_feeds_own_rating_follows_its_cord(lines, expected_w):
    feeds = (
        f"[{{device: r1-a, rating: 16A, lines: {lines}, share: 75%}}, {{device: r1-b, share: 25%}}]"
    )
    tree = site_of(HALL.replace("[r1-a, r1-b]", feeds)).tree

    at = tree.index["r1@r1-a"]
    assert tree.rating_w[at] == pytest.approx(expected_w)
    assert tree.sum_up(tree.load_w)[at] == 0.75 * 14e3


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version: 2", "version: 1", "site.yaml:5: `redundancy` needs `version: 2`"),
        ("version: 2", "version: 3", "reads versions 1 to 2, not 3"),
        ("ups-a, level: ups,", "ups-a, level: ups, parent: r1-a,", "the feeds form a loop"),
        ("250A, voltage: 415V,", "250A,", 'site.yaml:9: "bus-a" is rated in amps, so give its'),
        ("300kW", "300kVA", "give its `power_factor`"),
        ("[r1-a, r1-b]", "[r1-a, r1-c]", 'site.yaml:13: feed "r1-c" is unknown'),
        ("[r1-a, r1-b]", "[r1-a, r1-a]", "listed twice"),
        ("[r1-a, r1-b]", "[r1-a, {device: r1-b, share: 2}]", "give every feed a `share`"),
        ("psus: 0", "psus: 0, lines: L4", '"L4" is no line'),
        ("psus: 0", "psus: 3", "3 PSUs do not split"),
        ("phases: 3", "phases: 2", '"2" should be 1 or 3'),
    ],
)
def test_a_mistake_is_named_at_its_line(old, new, cause):
    with pytest.raises(InputError) as raised:
        site_of(HALL.replace(old, new))

    assert cause in str(raised.value)


def test_a_site_is_stored_under_its_own_version():
    sites = load_site("hall"), load_site("mixed")

    assert [encode_setup(SiteConfig(each, Settings()))[0] for each in sites] == [1, 2]


def test_wiring_that_is_not_given_is_a_warning_with_its_worst_case():
    (warning,) = findings(HALL)

    assert warning.startswith("warning: r1-a:")
    assert "18.2 kW, 158% of its 11.5 kW" in warning
    assert findings(WIRED) == []


def test_shedding_is_refused_where_a_cap_lands_too_late_and_a_reserve_is_not():
    tight = WIRED.replace("ups, rating: 300kW", "ups, rating: 21.5kW")

    assert "if ups-b is lost at full draw, it carries 36.4 kW, 169%" in findings(tight)[0]
    assert findings(tight)[0].startswith("error: ups-a")
    assert findings(tight.replace("shed", "reserve")) == []
    share = site_of(tight.replace("shed", "reserve")).fallback_share
    assert share == pytest.approx((21.5e3 - 14e3) / (32 * 700))


def test_shedding_is_refused_where_the_lowest_caps_do_not_fit():
    slow = WIRED.replace("rating: 300kW", "rating: 19kW, trip_curve: [[1.05, 1h], [3, 5m]]")

    assert any("no cap saves it" in each for each in findings(slow))
