"""Every reading of a port's state or counters that some files hold, in the order read."""

from array import array
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from wattkeep.ingest.formats.batch import Skip, SkipTally
from wattkeep.ingest.formats.metrics.parsing import Value
from wattkeep.ingest.formats.unix_time import LATEST_MS
from wattkeep.ingest.mapping.channels import Rows
from wattkeep.ingest.mapping.ports import PortField
from wattkeep.model.errors import InputError
from wattkeep.model.names import printable

_MAX_NAME = 200


class Port(NamedTuple):
    owner: str
    """The host or switch, or the file if it names none."""
    own_name: str
    """Empty if the file is all that names the port."""

    @property
    def name(self) -> str:
        return "/".join(filter(None, self))


class PortLog:
    def __init__(self, interval_s: float | None) -> None:
        self.ports: dict[Port, int] = {}
        self.fields: dict[str, PortField] = {}
        """By name."""
        self.skips = SkipTally()
        self.notes: list[str] = []
        self.readings = 0
        self.other_counters = 0
        """Of `ethtool -S`, those that say nothing of the link."""
        self._interval_s = interval_s
        self._assumed: dict[str, dict[str, None]] = defaultdict(dict)
        self._cells: dict[str, array[float]] = defaultdict(lambda: array("d"))
        """For each field: the time, port and value of its readings, end to end."""
        self._last: dict[tuple[str, int], float] = {}
        self._untimed: dict[tuple[str, int], int] = defaultdict(int)

    @property
    def assumed(self) -> dict[str, str]:
        return {key: "; ".join(values) for key, values in self._assumed.items()}

    def assume(self, **taken: str) -> None:
        for key, value in taken.items():
            self._assumed[key][value] = None

    def skip(self, reason: Skip, place: str) -> None:
        self.skips.add(reason, 1, iter([place]))

    def add(
        self,
        place: str,
        time_ms: float | None,
        port: Port,
        field: PortField,
        raw: Value,
        unfinished: bool = False,
    ) -> None:
        """`unfinished` is for a line with no end, whose last number may have lost digits."""
        try:
            value = field.meaning.convert(raw)
        except ValueError:
            return self.skip(Skip.NOT_A_STATE, place)
        if value is None:
            return self.skip(Skip.NO_VALUE, place)
        number = self.ports[port] if port in self.ports else self._enter(place, port)
        series = field.name, number
        if unfinished and not field.meaning.is_state and value < self._last.get(series, 0):
            return self.skip(Skip.CUT_SHORT, place)
        if time_ms is None:
            time_ms = self._next_time_ms(place, series)
        self._last[series], self.fields[field.name] = value, field
        self._cells[field.name].extend((time_ms, number, value))
        self.readings += 1
        return None

    def rows(self, name: str) -> Rows:
        """One field's readings, with the numbers of `ports` as channels."""
        time_ms, port, value = np.array(self._cells[name], np.float64).reshape(-1, 3).T
        return Rows(time_ms.astype(np.int64), port.astype(np.int64), value)

    def _enter(self, place: str, port: Port) -> int:
        if len(port.name) > _MAX_NAME:
            raise InputError(
                f"{place}: a port's name has more than {_MAX_NAME} characters; shorten it"
            )
        return self.ports.setdefault(Port(*map(printable, port)), len(self.ports))

    def _next_time_ms(self, place: str, series: tuple[str, int]) -> float:
        sample = self._untimed[series]
        if sample and not self._interval_s:
            raise InputError(
                f"{place}: there are no timestamps, and a second sample of {series[0]} is on this "
                "line; say how far apart they are, like --interval 10s"
            )
        if not sample:
            every = f"one sample each {self._interval_s:g} s" if self._interval_s else "one moment"
            self.assume(time=f"{every}, from 1970-01-01", zone="none")
        self._untimed[series] += 1
        time_ms = sample * 1000 * (self._interval_s or 0)
        if time_ms > LATEST_MS:
            raise InputError(f"{place}: --interval puts this line after the year 2200; shorten it")
        return round(time_ms)
