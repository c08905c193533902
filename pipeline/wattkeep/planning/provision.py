"""The GPU limit that gets the most work from a power budget.

A lower limit fits more GPUs, and slows each. Throughput is N(p) × f(p), and N counts whole racks,
so it is a saw with no smooth peak: every whole watt is tried.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from wattkeep.model.arrays import F64, I64
from wattkeep.model.errors import InputError
from wattkeep.model.topology.hardware import Platform
from wattkeep.model.topology.platform_mix import PlatformMix
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_watts
from wattkeep.planning.filling import fill_tree, rack_groups

_NEAR_BEST = 0.99
_TOO_MUCH_W = 1e30


@dataclass(frozen=True)
class Loads:
    """What a plan assumes beside the platform. At 960 W the defaults come to those of `150mw`."""

    network_w: float = 100.0
    """For each GPU: its share of the switches and optics outside its rack."""
    cooling: float = 0.13
    """As a share of the racks and the network."""
    conversion: float = 0.025
    """Lost between the budget and the loads, as a share of them."""
    reserve: float = 0.02
    """The share of the budget, and of every rating, that is left unplanned."""
    spares: float = 0.0
    """The share of GPUs that stand by at idle power, and do no work."""
    draw: float = 1.0
    """What a working GPU draws, as a share of its limit."""


# A site states its own loads, on the devices where they hang.
ON_A_SITE = Loads(network_w=0, cooling=0, conversion=0)


@dataclass(frozen=True)
class Question:
    platform: Platform
    loads: Loads
    budget_w: float = math.inf
    site: Site | None = None
    """Its racks are the places that can be filled, each with one rack of the platform."""
    own_racks: bool = False
    """Each place holds what the site says instead. Other platforms take the same slowdown."""


@dataclass(frozen=True)
class Option:
    cap_w: int
    racks: int
    gpus: int
    speed: float
    throughput: float
    """In working GPUs at speed 1."""
    rack_w: float
    """With its share of network, cooling and conversion."""


@dataclass(frozen=True)
class Plan:
    question: Question
    cap_w: I64
    racks: I64
    gpus: I64
    throughput: F64
    filled: I64 | None = None
    """On a site: how many places of each of its `rack_groups` are filled at each limit."""

    def at(self, cap_w: float) -> Option:
        i, platform = int(np.abs(self.cap_w - cap_w).argmin()), self.question.platform
        cap, racks = int(self.cap_w[i]), int(self.racks[i])
        speed, rack_w = platform.speed(cap), rack_power_w(self.question, np.array(float(cap)))
        return Option(
            cap, racks, int(self.gpus[i]), float(speed), float(self.throughput[i]), float(rack_w)
        )

    @property
    def best(self) -> Option:
        """Of equals, the one with the fewest racks to buy, and then the lowest limit."""
        equals = np.flatnonzero(self.throughput >= self.throughput.max() * (1 - 1e-12))
        return self.at(self.cap_w[equals[self.racks[equals].argmin()]])

    @property
    def empty_places(self) -> list[str]:
        """Those of the site that the best option leaves empty."""
        if not (site := self.question.site) or self.filled is None:
            return []
        filled = self.filled[:, self.best.cap_w - self.cap_w[0]]
        left = (places[n:] for places, n in zip(rack_groups(site), filled, strict=True))
        return [site.tree.names[rack] for rack in sorted(chain.from_iterable(left))]

    @property
    def baseline(self) -> Option:
        return self.at(self.cap_w[-1])

    @property
    def gain(self) -> float | None:
        """Over the highest limit. None if no rack fits there."""
        return self.best.throughput / self.baseline.throughput - 1 if self.racks[-1] else None

    @property
    def near_best_w(self) -> tuple[int, int]:
        """The lowest and highest limits within 1% of the best throughput."""
        near_w = self.cap_w[self.throughput >= _NEAR_BEST * self.throughput.max()]
        return int(near_w[0]), int(near_w[-1])


class _Racks(NamedTuple):
    """What stands in each group of places, as columns that spread over the limits tried."""

    gpus: F64
    load_w: F64
    idle_w: F64
    psus_w: F64
    lowest_cap_w: F64
    cap_w: F64
    work: F64
    """Of one GPU at that limit, with an uncapped one of the question's platform as 1."""


def _platform_rack(platform: Platform, cap_w: F64) -> _Racks:
    psus_w = platform.psus_per_rack * platform.psu_rating
    figures = platform.gpus_per_rack, platform.rack_load, platform.idle, psus_w, platform.min_cap
    return _Racks._make([*map(np.float64, figures), cap_w, platform.speed(cap_w)])


def _site_racks(site: Site, main: Platform, cap_w: F64) -> _Racks:
    """`main` stands for the site's own platform, and may differ from it in an assumption."""
    tree, mix = site.tree, PlatformMix(main, site.other_platforms)
    racks = np.array([places[0] for places in rack_groups(site)], np.int64)[:, None]
    platform = mix.of_devices(tree)[racks]
    own_w = mix.convert(np.tile(cap_w, (len(racks), 1)), mix.main, platform)
    speeds = np.array([each.relative_speed or math.nan for each in mix.platforms])
    worth = np.nan_to_num(speeds / speeds[mix.main], nan=1)[platform]
    assert site.platform
    return _Racks(
        gpus=tree.gpus[racks].astype(np.float64),
        load_w=tree.load_w[racks] * (main.rack_load / (site.platform.rack_load or math.inf) or 1),
        idle_w=mix.idle_w[platform],
        psus_w=np.where(tree.psus > 0, tree.psus, np.inf)[racks] * tree.psu_rating_w[racks],
        lowest_cap_w=tree.min_cap_w[racks],
        cap_w=np.maximum(own_w, tree.min_cap_w[racks]),
        work=main.speed(cap_w) * worth,
    )


def _inside_rack_w(racks: _Racks, loads: Loads) -> F64:
    gpu_w = (1 - loads.spares) * loads.draw * racks.cap_w + loads.spares * racks.idle_w
    return racks.gpus * gpu_w + racks.load_w


def _whole_rack_w(racks: _Racks, loads: Loads) -> F64:
    it_w = _inside_rack_w(racks, loads) + racks.gpus * loads.network_w
    return it_w * (1 + loads.cooling) * (1 + loads.conversion)


def rack_power_w(question: Question, cap_w: F64) -> F64:
    return _whole_rack_w(_platform_rack(question.platform, cap_w), question.loads)


def provision(question: Question) -> Plan:
    """Raises InputError if not one rack fits at any limit."""
    platform, loads = question.platform, question.loads
    # The curve is not carried beyond its points, where nothing is known.
    known_w = [limit_w for limit_w, _ in platform.speed_curve]
    lowest_w, highest_w = max(min(known_w), platform.min_cap), min(max(known_w), platform.max_cap)
    cap_w = np.arange(math.ceil(lowest_w), math.floor(highest_w) + 1)
    if not len(cap_w):
        raise InputError(
            f"the speed curve has no limit from {format_watts(platform.min_cap)} to "
            f"{format_watts(platform.max_cap)}, which is what {platform.name} takes; check its unit"
        )
    site, tried_w = question.site, cap_w.astype(np.float64)
    racks = _platform_rack(platform, tried_w)
    if site and question.own_racks:
        racks = _site_racks(site, platform, tried_w)
    rack_w = _whole_rack_w(racks, loads)
    # A rack that draws more than its PSUs carry fits nowhere.
    rack_w = np.where(_inside_rack_w(racks, loads) <= racks.psus_w, rack_w, _TOO_MUCH_W)
    if site:
        shape = len(rack_groups(site)), len(cap_w)
        floor_w = _whole_rack_w(racks._replace(cap_w=racks.lowest_cap_w), loads)
        powers_w = (np.broadcast_to(each, shape) for each in (rack_w, floor_w))
        filled = fill_tree(site, question.budget_w, loads.reserve, *powers_w) * (
            rack_w < _TOO_MUCH_W
        )
    else:
        usable_w = question.budget_w * (1 - loads.reserve)
        filled = np.floor(usable_w / rack_w[None] + 1e-9).astype(np.int64)
    if not filled.any():
        raise InputError(_why_none_fits(question, int(cap_w[0])))
    gpus = filled * racks.gpus.astype(np.int64)
    if question.own_racks:
        throughput = (gpus * racks.work).sum(axis=0) * (1 - loads.spares)
    else:
        throughput = gpus.sum(axis=0) * (1 - loads.spares) * racks.work
    return Plan(question, cap_w, filled.sum(axis=0), gpus.sum(axis=0), throughput, filled)


def _why_none_fits(question: Question, cap_w: int) -> str:
    one, rack = (
        f"one {question.platform.name} rack",
        _platform_rack(question.platform, np.array(cap_w)),
    )
    rack_w = float(_whole_rack_w(rack, question.loads))
    if _inside_rack_w(rack, question.loads) > rack.psus_w:
        return f"{one} draws more than its PSUs carry, even at {cap_w} W; check the platform"
    needs = f"needs {format_watts(rack_w / (1 - question.loads.reserve))} even at {cap_w} W a GPU"
    if question.site:
        return (
            f"{one} {needs}, and no place in {question.site.name} has that left beside its other "
            "loads; check --budget and the ratings"
        )
    return f"--budget: {format_watts(question.budget_w)} is too little: {one} {needs}"


def doubts(question: Question) -> Iterator[tuple[str, Question]]:
    """The same question with one assumption moved, each way."""
    platform, loads = question.platform, question.loads

    def on(**changes: object) -> Question:
        return replace(question, platform=platform.model_copy(update=changes))

    top = max(speed for _, speed in platform.speed_curve)
    for words, power in (("half", 0.5), ("1.5 times", 1.5)):
        curve = tuple((w, top * (speed / top) ** power) for w, speed in platform.speed_curve)
        yield f"a cap costs {words} the speed", on(speed_curve=curve)
    for factor in (0.75, 1.25):
        load_w = platform.rack_load * factor
        yield f"{format_watts(load_w)} in a rack beside its GPUs", on(rack_load=load_w)
    for factor in (0.5, 2.0):
        if network_w := loads.network_w * factor:
            moved = replace(loads, network_w=network_w)
            yield f"{format_watts(network_w)} of network a GPU", replace(question, loads=moved)
    for factor in (0.5, 2.0):
        if cooling := loads.cooling * factor:
            moved = replace(loads, cooling=cooling)
            yield f"{cooling:.1%} for cooling", replace(question, loads=moved)
    moved = replace(loads, draw=loads.draw * 0.9)
    yield f"GPUs draw {moved.draw:.0%} of their limit", replace(question, loads=moved)
    moved = replace(loads, spares=0 if loads.spares else 8 / 72)
    yield "8 of 72 GPUs are spares" if moved.spares else "no spares", replace(question, loads=moved)
