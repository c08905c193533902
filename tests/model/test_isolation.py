"""The guard on cables, against a plain search for paths."""

from itertools import combinations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.cabled import Fabric, cabling_of
from tests.support.cabled_fabrics import random_cabling
from wattkeep.model.fabric.isolation import Bounds, choose_isolated


def reached(cabling, gone, start, may_turn):
    """By a walk that only switches pass on. Unless it `may_turn`, it climbs and then descends."""
    seen, waiting = set(), [(start, True)]
    while waiting:
        node, may_climb = here = waiting.pop()
        if here not in seen and not seen.add(here) and (node == start or node in cabling.switches):
            for link in set(cabling.of_node[node]) - gone:
                (other,) = {end.node for end in cabling.cables[link][:2]} - {node}
                rise = cabling.tier.get(other, -1) - cabling.tier.get(node, -1)
                if may_turn or rise < 0 or (rise > 0 and may_climb):
                    waiting.append((other, may_turn or rise > 0))
    return {node for node, _ in seen}


def assert_is_safe(cabling, taken, down, bounds):
    both = set(taken) | down
    for node in cabling.of_node:
        for may_turn in (True, False) if node in cabling.hosts else (True,):
            peers = set(cabling.hosts if node in cabling.hosts else cabling.switches)
            before, after = (reached(cabling, x, node, may_turn) & peers for x in (down, both))
            assert after == before
        if set(cabling.uplinks[node]) & set(taken):
            out = len(both.intersection(cabling.uplinks[node])) / len(cabling.uplinks[node])
            assert out < 1 if node in cabling.hosts else out <= bounds.uplinks_share
    assert len(taken) <= max(bounds.fabric_share * len(cabling.cables), 1)
    assert not [x for node in bounds.keep for x in cabling.of_node[node] if x in taken]


shares = st.sampled_from([0.25, 0.5, 1.0])


@settings(max_examples=150)
@given(st.integers(0, 2**32), shares, st.sampled_from([0.02, 0.3, 1.0]), st.floats(0, 0.4))
def test_no_choice_cuts_a_host_off_or_passes_a_bound(seed, uplinks, fabric, dead):
    rng = np.random.default_rng(seed)
    cabling = random_cabling(rng, int(rng.integers(1, 7)), int(rng.integers(2, 9)))
    links, bounds = rng.permutation(len(cabling.cables)).tolist(), Bounds(uplinks, fabric, ["gpu0"])
    down = set(links[: int(dead * len(links))])

    taken = choose_isolated(cabling, links[len(down) :], down, bounds)

    assert_is_safe(cabling, taken, down, bounds)


@settings(max_examples=25)
@given(st.integers(0, 2**32), shares)
def test_no_command_of_the_stage_does_while_faults_come_and_go(seed, uplinks):
    rng = np.random.default_rng(seed)
    cabling = random_cabling(rng, 4, 5)
    changes = f"fabric.max_uplinks_out={uplinks}", "fabric.max_held_out=0.3", "fabric.isolate_s=30"
    fabric, dead, taken = Fabric(cabling, *changes), set(), set()
    for _ in range(30):
        dead ^= set(rng.integers(len(cabling.cables), size=rng.integers(3)).tolist())
        flapping = set(rng.integers(len(cabling.cables), size=2).tolist()) - dead - taken
        states = {2 * x: int(x in dead | taken) for x in range(len(cabling.cables))}
        before, taken = taken, set(fabric.step(10, states, downs={2 * x: 3 for x in flapping}))

        # What died while it was switched off cannot be known to be dead.
        assert_is_safe(cabling, taken, dead - taken - before, Bounds(uplinks, 0.3))


def test_two_leaves_are_not_left_with_no_spine_in_common():
    cabling = cabling_of(3, 2)
    names = [cabling.link_name(link) for link in range(len(cabling.cables))]
    uplinks = [link for link, name in enumerate(names) if "spine" in name]

    for pair in combinations(uplinks, 2):
        ends = [{cabling.cables[link][side].node for link in pair} for side in (0, 1)]
        is_harmless = [len(each) for each in ends] == [2, 1]
        assert len(choose_isolated(cabling, pair, set(), Bounds(0.5, 1))) == 1 + is_harmless
