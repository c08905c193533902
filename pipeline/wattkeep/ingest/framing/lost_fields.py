"""Power fields that have vanished, as conditions that last until their device reports again."""

from collections import defaultdict
from dataclasses import dataclass

from wattkeep.ingest.sources.files.spool import Records
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.frames import TICK_MS


@dataclass
class _Loss:
    time_ms: int
    channel: int | None
    domain: int
    condition: Condition
    back_ms: int | None = None
    shown: bool = False


class LostFields:
    def __init__(self) -> None:
        self._losses: list[_Loss] = []

    @property
    def latest_ms(self) -> int | None:
        return max((loss.time_ms for loss in self._losses), default=None)

    def add(self, time_ms: int, device: str, field: str, channel: int | None, domain: int) -> None:
        """`channel` is None for a device that has never given a reading."""
        summary = (
            f'{device} no longer reports "{field}", though its other fields go on. '
            "Its power is unknown. Check its driver and the collector's list of fields."
        )
        condition = Condition("field-missing", device, Severity.WARNING, summary)
        self._losses.append(_Loss(time_ms, channel, domain, condition))

    def hear(self, records: Records) -> None:
        """Records come in time order."""
        for loss in self._losses:
            if loss.back_ms is None and loss.time_ms < records["time_ms"][-1]:
                own_ms = records["time_ms"][records["device"] == loss.channel]
                loss.back_ms = next(iter(own_ms[own_ms > loss.time_ms]), None)

    def at(self, tick: int, last: bool = False) -> dict[int, list[Condition]]:
        """By domain. Every loss shows at least once: in the `last` tick, if it comes after it."""
        start_ms, found = tick * TICK_MS, defaultdict(list)
        self._losses = [
            loss
            for loss in self._losses
            if not loss.shown or loss.back_ms is None or loss.back_ms > start_ms
        ]
        for loss in self._losses:
            if last or loss.time_ms < start_ms + TICK_MS:
                loss.shown = True
                found[loss.domain].append(loss.condition)
        return found
