"""Plans against brute force: plain loops that add one rack at a time, or try every set of racks."""

import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wattkeep.model.errors import InputError
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.site import Building, Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.planning.provision import ON_A_SITE, Loads, Question, provision
from wattkeep.schema.platforms import load_platform

CATALINA = load_platform("catalina")
SHARES = st.floats(0, 0.3)


def speed_at(curve, cap_w):
    for (low_w, slow), (high_w, fast) in itertools.pairwise(curve):
        if low_w <= cap_w <= high_w:
            return slow + (fast - slow) * (cap_w - low_w) / (high_w - low_w)
    raise AssertionError(cap_w)


@given(
    budget_w=st.floats(3e4, 2e6),
    gpus=st.integers(1, 72),
    rack_load=st.floats(0, 2e4),
    points=st.lists(
        st.tuples(st.integers(200, 1200), st.floats(0.01, 1)),
        min_size=2,
        max_size=6,
        unique_by=lambda p: p[0],
    ),
    loads=st.builds(Loads, st.floats(0, 300), SHARES, SHARES, SHARES, SHARES, st.floats(0.5, 1)),
)
def test_the_plan_is_the_best_that_brute_force_finds(budget_w, gpus, rack_load, points, loads):
    curve = tuple(zip(*map(sorted, zip(*points, strict=True)), strict=True))
    changes = {"gpus_per_rack": gpus, "rack_load": rack_load + 2000, "speed_curve": curve}
    question = Question(CATALINA.model_copy(update=changes), loads, budget_w)
    work = {}
    for cap_w in range(curve[0][0], curve[-1][0] + 1):
        spare = gpus * loads.spares
        inside_w = rack_load + 2000 + spare * 140 + (gpus - spare) * cap_w * loads.draw
        it_w = inside_w + gpus * loads.network_w
        rack_w = (it_w + it_w * loads.cooling) * (1 + loads.conversion)
        racks, left_w = 0, budget_w - budget_w * loads.reserve
        while inside_w <= 12 * 5500 and left_w >= rack_w * (1 - 1e-9):
            racks, left_w = racks + 1, left_w - rack_w
        work[cap_w] = racks * (gpus - spare) * speed_at(curve, cap_w)

    if not any(work.values()):
        with pytest.raises(InputError, match="one catalina rack"):
            provision(question)
        return
    plan = provision(question)
    assert plan.best.throughput == pytest.approx(max(work.values()))
    assert work[plan.best.cap_w] == pytest.approx(max(work.values()))
    top = work[curve[-1][0]]
    assert plan.gain == (pytest.approx(max(work.values()) / top - 1, abs=1e-9) if top else None)


@settings(max_examples=25)
@given(
    ratings=st.lists(st.integers(30, 260).map(lambda kw: kw * 1000 + 0.5), min_size=7, max_size=7),
    dual=st.booleans(),
)
def test_within_a_tree_no_set_of_racks_fits_more(ratings, dual):
    panels = [f"p{m}{i}" for m in "ab" for i in range(2)]
    devices = [Device(m, Level.MSB, (), ratings[4 + i], 9000) for i, m in enumerate("ab")]
    devices += [
        Device(p, Level.RPP, (p[1],), r / 2, 2000) for p, r in zip(panels, ratings, strict=False)
    ]
    feeds = [(p, panels[i ^ 1])[: 1 + dual] for i, p in enumerate(panels) for _ in range(2)]
    devices += [Device(f"r{i}", Level.RACK, own, gpus=36) for i, own in enumerate(feeds)]
    site = Site(
        "s", build_tree(devices), CATALINA, buildings=(Building("b1", (0, 1), 2 * ratings[6]),)
    )

    def most(cap_w):
        rack_w = 36 * cap_w + 17_000
        for count in range(8, 0, -1):
            for chosen in itertools.combinations(feeds, count):
                on = [2000 + sum(rack_w * f.count(p) / len(f) for f in chosen) for p in panels]
                msbs = [9000 + on[0] + on[1], 9000 + on[2] + on[3]]
                limits = [*(r / 2 for r in ratings[:4]), *ratings[4:6], 2 * ratings[6]]
                if all(w <= 0.98 * r for w, r in zip([*on, *msbs, sum(msbs)], limits, strict=True)):
                    return count
        return 0

    question = Question(CATALINA, ON_A_SITE, math.inf, site)
    if not most(200):
        with pytest.raises(InputError, match="no place in s"):
            provision(question)
        return
    plan = provision(question)
    assert [plan.at(cap_w).racks for cap_w in range(200, 1201, 125)] == [
        *map(most, range(200, 1201, 125))
    ]
