"""Which of a live metric's power fields are read, where no rule or profile says."""

from functools import lru_cache
from typing import NamedTuple

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.mapping.guessing.power_fields import PowerField, of_a_part, power_fields
from wattkeep.ingest.mapping.guessing.vocabulary import (
    DOUBTFUL_UNIT,
    STAND_IN_RANK,
    PowerLevel,
    words,
)
from wattkeep.ingest.mapping.plain_forms import is_listed_draw
from wattkeep.ingest.mapping.subjects import EQUIPMENT_TAGS
from wattkeep.model.units import WATTS_PER_UNIT

_BOARDS = frozenset({*EQUIPMENT_TAGS, "switchboard", "breaker"})


class Draw(NamedTuple):
    key: str
    label: str
    is_listed: bool
    part: str
    """Of the machine, if the field's own name gives one."""
    level: PowerLevel
    factor: float | None
    """Watts per unit. None if that could be milliwatts or megawatts."""


def draws(metric: Metric, part: str) -> list[Draw]:
    """The power fields that see most of each device. `part` is the one that the tags name."""
    # Only `gpu` or `psu` matters, not its number, so all of a site's GPUs share one answer.
    return _draws(power_fields(metric), part[:3])


@lru_cache(maxsize=4096)
def _draws(fields: tuple[PowerField, ...], kind_of_part: str) -> list[Draw]:
    meant = [
        (of_a_part(each.meaning, kind_of_part == "gpu") if kind_of_part else each.meaning, each)
        for each in fields
        if not each.meaning.is_energy
    ]
    found: list[Draw] = []
    best: dict[str, tuple[PowerLevel, bool]] = {}
    for meaning, each in sorted(meant, key=lambda at: (at[0].level, at[0].rank)):
        is_listed, said = is_listed_draw(each.label), words(each.label)
        # An instant reading is a second field of the same GPU, and a noisier one.
        grade = meaning.level, meaning.level is PowerLevel.PROCESSOR and "instant" in said
        device = kind_of_part or meaning.part
        if meaning.rank >= STAND_IN_RANK or (is_listed and best.setdefault(device, grade) != grade):
            continue
        # In `panel_power_watts`, the one word that is not about power names the whole device.
        whole = meaning.rank == 1 and not _BOARDS.isdisjoint(said)
        level = PowerLevel.TOTAL if whole and meaning.level is PowerLevel.OTHER else meaning.level
        factor = None if meaning.unit == DOUBTFUL_UNIT else WATTS_PER_UNIT[meaning.unit]
        if factor or is_listed:
            found.append(Draw(each.key, each.label, is_listed, meaning.part, level, factor))
    return found
