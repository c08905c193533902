"""Expands a site written as counts into the same entries as one written device by device."""

import math
from collections.abc import Iterator

import numpy as np

from wattkeep.schema.site.entries import BoardCount, BuildingEntry, Counts, DeviceEntry, RackOptions


def expand_buildings(counts: Counts) -> list[BuildingEntry]:
    names = (f"building-{i + 1}" for i in range(counts.buildings))
    return [BuildingEntry(name=name, limit=counts.building_limit) for name in names]


def expand_devices(counts: Counts) -> Iterator[DeviceEntry]:
    """Names give the way down: `rack-2-1-4-3` is under `rpp-2-1-4`, `sb-2-1` and `msb-2`."""
    msbs = counts.buildings * counts.msb.count
    rows = [(str(i + 1), f"building-{i // counts.msb.count + 1}") for i in range(msbs)]
    for level, board, below in (
        ("msb", counts.msb, counts.sb.count),
        ("sb", counts.sb, counts.rpp.count),
        ("rpp", counts.rpp, counts.rack.count),
    ):
        shared = {"level": level, "rating": board.rating, "meter": board.meter}
        template = DeviceEntry.model_validate({"name": level} | shared)
        for (path, parent), load_w in zip(rows, _uneven_loads(board, len(rows)), strict=True):
            own = {"name": f"{level}-{path}", "parent": parent, "load": load_w}
            yield template.model_copy(update=own)
        rows = [(f"{path}-{i + 1}", f"{level}-{path}") for path, _ in rows for i in range(below)]
    options = counts.rack.model_dump(
        include={*RackOptions.model_fields, "rating"}, exclude_none=True
    )
    template = DeviceEntry(name="rack", level="rack", **options)
    for path, panel in rows:
        second = _neighbour(panel, counts.rpp.count) if counts.rack.dual_feed else None
        hosts = f"host-{path}-[1-{counts.rack.hosts}]" if counts.rack.hosts else None
        yield template.model_copy(
            update={"name": f"rack-{path}", "parent": panel, "second_feed": second, "hosts": hosts}
        )


def _neighbour(panel: str, panels: int) -> str:
    """Panels pair off, or form a ring when their number is odd, so all carry equal loads."""
    board, _, number = panel.rpartition("-")
    position = int(number) - 1
    return f"{board}-{((position + 1) % panels if panels % 2 else position ^ 1) + 1}"


def _uneven_loads(board: BoardCount, devices: int) -> list[float]:
    # Steps of the golden ratio shuffle without a seed, so a file means one site for ever.
    rank = np.argsort(np.argsort(np.arange(1, devices + 1) * (math.sqrt(5) - 1) / 2 % 1))
    offset = (2 * rank + 1) / devices - 1
    return [round(board.load * (1 + board.load_spread * each)) for each in offset.tolist()]
