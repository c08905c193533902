"""From the values that a device gave to metrics in the plain forms. No doubtful one gets through.

A reading that is too low passes for headroom, while one that is absent counts at its worst case.
So these are left out:
1. what is negative, or not a number;
2. a sum of lines, unless every line that the device has ever shown has a value;
3. watts that are far too few for the amps that flow, and amps far too few for the watts, in all or
   on any one line;
4. currents, where the device has other lines than the site says.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.mapping.cooling import COOLING_METRIC, GAUGES
from wattkeep.ingest.sources.pollers.points import LINE_NUMBERS, Point
from wattkeep.ingest.sources.pollers.protocol import Poll
from wattkeep.model.errors import DeviceError
from wattkeep.model.topology.devices import Device
from wattkeep.model.topology.tree import Tree
from wattkeep.schema.deployment.gateway import Reads
from wattkeep.schema.device_profiles import DeviceReading

Values: TypeAlias = Mapping[Point[DeviceReading], float]
"""Scaled. A point that the device does not have is not in it, and one with no value is NaN."""
_ByLine: TypeAlias = Mapping[int | None, float]

METER_METRIC, PSU_METRIC = "meter", "psu"
# Idle supplies have a power factor of 0.5 or so, and a voltage may be from line to line.
_LEAST_WATTS_PER_VA = 0.25
_MOST_WATTS_PER_VA = 2.0
_FLOWING_A = 1.0
"""Some PDUs show anything less as zero."""
_MAINS_V = 100.0, 480.0
"""The range to assume, where neither the device nor the site gives a voltage."""


class DeviceMetrics:
    def __init__(self, tree: Tree, watts_between_lines: bool) -> None:
        self._tree, self._between_lines = tree, watts_between_lines
        self._most_lines: dict[str, int] = {}

    def poll_of(self, values: Values) -> Poll:
        """Raises DeviceError if there is nothing to pass on."""
        subjects: dict[str, dict[str, dict[int | None, float]]] = defaultdict(
            lambda: defaultdict(dict)
        )
        for point, value in values.items():
            by_line = subjects[point.subject][point.quantity]
            # Of several places for one reading, the first that has a value stands.
            if math.isnan(by_line.get(point.line, math.nan)):
                by_line[point.line] = value if 0 <= value < math.inf else math.nan
        metrics: list[Metric] = []
        doubts: list[str] = []
        for name, found in subjects.items():
            judged = list(self._of_subject(name, found))
            metrics += [each for each in judged if isinstance(each, Metric)]
            doubts += [f"{name}: {each}" for each in judged if isinstance(each, str)]
        if not metrics:
            raise DeviceError("; ".join(doubts) or "it has none of the readings; check `profile`")
        return Poll(metrics, doubts=doubts)

    def _of_subject(self, name: str, found: Mapping[str, _ByLine]) -> Iterator[Metric | str]:
        """Metrics, and doubts as text."""
        for quantity in found.keys() - {"power", "current", "voltage"}:
            value = max(found[quantity].values())
            if math.isnan(value):
                yield f"its {quantity.replace('_', ' ')} has no value"
            else:
                fields = {GAUGES[Reads(quantity)].value: value}
                yield Metric(COOLING_METRIC, {"device": name}, fields, None)
        if not found.keys() & {"power", "current"}:
            return
        if name in self._tree.index:
            yield from self._of_meter(self._tree.devices[self._tree.index[name]], found)
        elif math.isnan(power_w := found["power"][None]):
            yield "its power has no value"
        else:
            rack, _, psu = name.rpartition("/")
            yield Metric(PSU_METRIC, {"rack": rack, "psu": psu}, {"power_w": power_w}, None)

    def _of_meter(self, device: Device, found: Mapping[str, _ByLine]) -> Iterator[Metric | str]:
        watts, amps = found.get("power", {}), found.get("current", {})
        lines_a = {line: each for line, each in amps.items() if line}
        if not lines_a and None in amps:
            lines_a = {1: amps[None]}
        shown = max([self._most_lines.get(device.name, 0), *filter(None, watts), *lines_a])
        self._most_lines[device.name] = shown
        low_v, high_v = _volts(device, found.get("voltage", {}))

        power_w = watts.get(None, math.nan)
        if watts and None not in watts:
            lines = LINE_NUMBERS[: max(shown, device.phases)]
            power_w = sum(watts.get(line, math.nan) for line in lines)
        flowing_a = sum(each for each in lines_a.values() if each >= _FLOWING_A)
        # A sum of lines is also too low if one of them is.
        is_short = power_w < _LEAST_WATTS_PER_VA * low_v * flowing_a or any(
            self._through(line, watts) < _LEAST_WATTS_PER_VA * low_v * each
            for line, each in lines_a.items()
            if each >= _FLOWING_A and None not in watts
        )
        if is_short:
            yield "its watts are far too few for its amps; check the profile's scale"
        elif power_w == 0 and lines_a and all(map(math.isnan, lines_a.values())):
            yield "it gives zero watts, and no current to bear that out"
        elif not math.isnan(power_w):
            yield Metric(METER_METRIC, {"device": device.name}, {"power_w": power_w}, None)
        elif watts:
            yield "its power has no value"

        if not lines_a or not device.phases:
            return
        most_a = sum(max(each, _FLOWING_A) for each in lines_a.values())
        # A meter for three phases on one gives no value for the other two.
        in_use = [line for line, each in lines_a.items() if each > 0]
        if max(in_use, default=0) > device.phases or max(lines_a) < device.phases:
            yield f"its lines do not fit `phases: {device.phases}` in the site; correct that"
        elif power_w > _MOST_WATTS_PER_VA * high_v * most_a or any(
            watts.get(line, 0) > _MOST_WATTS_PER_VA * high_v * max(each, _FLOWING_A)
            for line, each in lines_a.items()
        ):
            yield "its amps are far too few for its watts; check the profile's scale"
        else:
            for line in LINE_NUMBERS[: device.phases]:
                tags = {"device": device.name} | (
                    {"phase": f"L{line}"} if device.phases > 1 else {}
                )
                if math.isnan(current_a := lines_a.get(line, math.nan)):
                    yield f"the current of L{line} has no value"
                else:
                    yield Metric(METER_METRIC, tags, {"current_a": current_a}, None)

    def _through(self, line: int, watts: _ByLine) -> float:
        """The watts that a line's current serves. NaN if they are unknown."""
        before = LINE_NUMBERS[line - 2]
        return watts.get(line, math.nan) + (watts.get(before, 0) if self._between_lines else 0)


def _volts(device: Device, read_v: _ByLine) -> tuple[float, float]:
    """The least and the most that each amp can stand for."""
    known_v = max((each for each in read_v.values() if each > 0), default=device.w_per_a)
    return (known_v, max(known_v, device.w_per_a)) if known_v else _MAINS_V
