"""Loads on random supply graphs, against a plain slow twin that works in amps and angles."""

import cmath
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.core.power.sensing.line_loads import line_loads
from wattkeep.model.topology.breakers import PANEL_CURVE, UPS_CURVE
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.limits import Limits, Redundancy
from wattkeep.model.topology.routes import WORST
from wattkeep.model.topology.tree import build_tree
from wattkeep.model.topology.wiring import CORDS

VOLTS = {f"L{i + 1}": cmath.rect(1, -i * 2 * math.pi / 3) for i in range(3)}
BOARDS = [Level.UTILITY, Level.MSB, Level.UPS, Level.RPP, Level.PDU, Level.BRANCH]


@st.composite
def graphs(draw):
    def fed(above, least):
        names = st.lists(st.sampled_from(above), min_size=least, max_size=3, unique=True)
        feeds = draw(names) if above else []
        each = {"min_size": len(feeds), "max_size": len(feeds)}
        shares = draw(st.lists(st.sampled_from([0.0, 1.0, 1.0, 3.0]), **each))
        cords = st.lists(st.sampled_from(list(CORDS)), max_size=2).map(tuple)
        return {
            "feeds": tuple(feeds),
            "shares": tuple(shares) if any(shares) else (),
            "cords": tuple(draw(st.lists(cords, **each))),
            "load_w": draw(st.integers(least, 9)) * 100.0,
            "rating_w": 1e4,
        }

    boards = []
    for i in range(draw(st.integers(1, 7))):
        level, phases = draw(st.sampled_from(BOARDS)), draw(st.sampled_from([0, 1, 3, 3]))
        boards.append(Device(f"b{i}", level, phases=phases, **fed([b.name for b in boards], 0)))
    names = [each.name for each in boards]
    racks = [Device(f"r{i}", Level.RACK, **fed(names, 1)) for i in range(draw(st.integers(1, 4)))]
    return draw(st.permutations(boards + racks))


def slow_loads(devices, lost=None):
    """By name: each device's watts, and each line's current at 1 V to neutral."""
    by_name = {each.name: each for each in devices}

    def is_alive(name):
        feeds = by_name[name].feeds
        return name != lost and (not feeds or any(map(is_alive, feeds)))

    def share(device, feed):
        weights = dict(zip(device.feeds, device.shares or [1] * len(device.feeds), strict=True))
        live = {name: weight for name, weight in weights.items() if is_alive(name)}
        live = live if any(live.values()) else dict.fromkeys(live, 1)
        return live.get(feed, 0) / sum(live.values())

    def amps_of(cord, watts):
        if cord == "all":
            return {line: volts * watts / 3 for line, volts in VOLTS.items()}
        one, _, other = cord.partition("-")
        across = VOLTS[one] - VOLTS.get(other, 0)
        return {one: watts / across.conjugate(), other: -watts / across.conjugate()}

    def load(name):
        watts = by_name[name].load_w * is_alive(name)
        parts = [amps_of("all", watts)]
        for child in (each for each in devices if name in each.feeds and is_alive(each.name)):
            part, (child_w, child_amps) = share(child, name), load(child.name)
            watts += child_w * part
            cords = child.cords[child.feeds.index(name)]
            if cords or child.level in (Level.RACK, Level.UPS) or child.phases == 1:
                parts += [amps_of(c, child_w * part / len(cords or "1")) for c in cords or ["all"]]
            else:
                parts.append({line: amps * part for line, amps in child_amps.items()})
        return watts, {line: sum(each.get(line, 0) for each in parts) for line in VOLTS}

    loads = {}
    for device in devices:
        loads[device.name], amps = load(device.name)
        if device.phases == 3:
            loads |= {f"{device.name}/{line}": abs(each) for line, each in amps.items()}
    return loads


def assert_alike(limits, load_w, expected):
    found = dict(zip(limits.names, load_w.tolist(), strict=False))
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@given(graphs())
def test_every_load_is_the_twins_with_and_without_each_single_loss(devices):
    tree = build_tree(devices)
    limits = Limits(tree, None)
    usual_w, losses = limits.load_w(tree.load_w), limits.losses
    assert_alike(limits, usual_w, slow_loads(devices))

    for lost in np.flatnonzero(~tree.is_rack & (tree.parent >= 0)):
        expected, cases = slow_loads(devices, tree.names[lost]), losses.lost == lost
        planned_w = usual_w.copy()
        planned_w[losses.limit[cases]] = losses.load_w(tree.load_w)[cases]
        dead = tree.cut_off(np.arange(len(tree)) == lost)
        shares = tree.shares(1.0 - dead[tree.edge_feed]) * ~dead[tree.edge_child]
        live_w = np.abs(limits.routes(shares).load(tree.load_w * ~dead, len(limits)))
        assert_alike(limits, planned_w, expected)
        assert_alike(limits, live_w, expected)


@given(graphs())
def test_the_reserves_hold_each_devices_worst_loss(devices):
    tree = build_tree(devices)
    limits = Limits(tree, Redundancy.RESERVE)
    held_w = np.zeros(len(tree))
    is_device = np.append(np.arange(limits.real), limits.reserved) < len(tree)
    np.maximum.at(held_w, limits.device[is_device], limits.load_w(tree.load_w)[is_device])

    boards = [each.name for each in devices if each.level is not Level.RACK]
    cases = [slow_loads(devices, lost) for lost in (None, *boards)]
    assert_alike(limits, held_w, {d.name: max(each[d.name] for each in cases) for d in devices})


@given(graphs())
def test_a_line_with_no_reading_is_never_under_its_load_nor_over_its_worst_case(devices):
    tree = build_tree(devices)
    limits, unread = Limits(tree, None), np.full((len(tree.phased), 3), np.nan)

    found_w = line_loads(tree, tree.sum_up(tree.load_w), unread, tree.usual_shares).load_w

    routes = limits.usual_routes
    worst_w = np.bincount(
        routes.limit, routes.weight(WORST) * tree.load_w[routes.source], len(limits)
    )
    assert (found_w >= limits.load_w(tree.load_w)[len(tree) :] - 1e-6).all()
    assert (found_w <= worst_w[len(tree) :] + 1e-6).all()


@pytest.mark.parametrize("curve", [PANEL_CURVE, UPS_CURVE])
@pytest.mark.parametrize("held_s", [5, 14, 60, 2000])
def test_a_curve_can_be_read_backwards(curve, held_s):
    assert curve.trip_s(np.array([curve.load_held_for(held_s)])) == pytest.approx([held_s])
