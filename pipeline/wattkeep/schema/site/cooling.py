"""The `cooling` section of a site file. `docs/concepts/cooling.md` explains it."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from wattkeep.model.errors import unknown
from wattkeep.model.topology.cooling import OF_LOOPS, Coolant, Cooling, CoolingKind, Gauge, Loop
from wattkeep.model.topology.tree import Tree
from wattkeep.model.units import Share
from wattkeep.model.validation import Name, Schema
from wattkeep.schema.documents import Problem

Flow = Annotated[float, Field(gt=0, le=1e6)]


class LoopEntry(Schema):
    name: Name
    racks: tuple[Name, ...] = Field(min_length=1)
    design_l_per_min: Flow | None = None
    coolant: Coolant | None = None


class CoolingEntry(Schema):
    kind: CoolingKind | None = None
    """Unset, it is the platform's."""
    coolant: Coolant = "glycol-25"
    sensors: tuple[Gauge, ...] | None = None
    """Unset, all that its kind can have."""
    loops: tuple[LoopEntry, ...] | None = None
    design_l_per_min: Flow | None = None
    board_it_share: Share = 0.0
    own_feed: bool = False


def cooling_problems(entry: CoolingEntry, usual: CoolingKind, tree: Tree) -> Iterator[Problem]:
    of_liquid = entry.loops or set(entry.sensors or ()) & set(OF_LOOPS)
    if (entry.kind or usual) == "air" and of_liquid:
        cause = "air cooling has no coolant loops; set `kind`, or drop the loops and their sensors"
        yield ("cooling", "loops" if entry.loops else "sensors"), cause
    racks = {device.name for device in tree.devices if device.gpus}
    names: set[str] = set()
    cooled: dict[str, str] = {}
    for i, loop in enumerate(entry.loops or ()):
        at = ("cooling", "loops", i)
        is_device = loop.name in tree.index and loop.racks != (loop.name,)
        if is_device or loop.name in names or loop.name == "site":
            yield (*at, "name"), f'the name "{loop.name}" is taken; rename this loop'
        names.add(loop.name)
        for rack in loop.racks:
            if rack not in racks:
                yield (*at, "racks"), unknown("rack with GPUs", rack, sorted(racks))
            elif rack in cooled:
                yield (*at, "racks"), f'"{rack}" is on "{cooled[rack]}" already; list it once'
            cooled[rack] = loop.name
        if len({_msb(tree, rack) for rack in loop.racks if rack in racks}) > 1:
            yield (*at, "racks"), "these racks are under several MSBs; give each MSB its own loop"


def build_cooling(entry: CoolingEntry, usual: CoolingKind, tree: Tree) -> Cooling:
    """For an entry with no problems."""
    kind, sensors = entry.kind or usual, tuple(Gauge) if entry.sensors is None else entry.sensors
    loops = tuple(
        Loop(each.name, _msb(tree, each.racks[0]), each.racks, each.design_l_per_min, each.coolant)
        for each in entry.loops or ()
    )
    return Cooling(
        kind=kind,
        coolant=entry.coolant,
        sensors=tuple(gauge for gauge in Gauge if gauge in sensors),
        loops=None if entry.loops is None and kind != "air" else loops,
        design_l_per_min=entry.design_l_per_min,
        board_it_share=entry.board_it_share,
        own_feed=entry.own_feed,
    )


def _msb(tree: Tree, rack: str) -> str:
    return str(tree.names[tree.heads[tree.domain[tree.index[rack]]]])
