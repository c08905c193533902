"""Which curtailment a report is about: an order that the run holds, or one given by flags."""

from dataclasses import dataclass

from wattkeep.model.errors import InputError
from wattkeep.model.messages.results import Curtailment
from wattkeep.model.names import first_few
from wattkeep.model.units import format_time
from wattkeep.store.queries.grid import curtailments
from wattkeep.store.reading import Run

_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Event:
    target_w: float
    ticks: range
    order: Curtailment | None = None


def ordered_event(run: Run, name: str | None, at: int | None, ticks: range) -> Event:
    """The only one that fits the id and the time, where those are given. Raises InputError."""
    held = curtailments(run, ticks)
    if not held:
        raise InputError(f"{run.path}: it holds no curtailment; give --to, --at and --until")
    found = [x for x in held if name in (None, x.id) and (at is None or x.start <= at < x.end)]
    if len(found) != 1:
        names = [f"{each.id or 'one with no id'} from {format_time(each.start)}" for each in held]
        raise InputError(
            f"{run.path}: choose one curtailment with --id or --at; it holds "
            f"{first_few(names, _NAMES_SHOWN)}"
        )
    return Event(found[0].power_w, range(found[0].start, found[0].end), found[0])
