"""Settles which series of a trace are one device.

Tags such as host and GPU always name a device, and those of a job or a collector never do. For any
other label, the readings decide:

1. A label that tells simultaneous series apart, as an outlet does, is part of the device.
2. A label whose values follow one another in time, as a training phase's do, is not.
3. Simultaneous series with the very same readings are copies, unless their label names a part.
4. A GPU is one device by its UUID, whatever its host is called.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from wattkeep.ingest.formats.batch import Channel, Label, Labels
from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.framing.sensor_row import stable_order
from wattkeep.model.arrays import I64, Bools

_UUID = "uuid"
_OF_A_PART = re.compile(
    r"outlet|inlet|tile|pci|bdf|phase|line|pole|bank|branch|circuit|breaker|channel|feed|cord|"
    r"socket|chip|psu|supply|slot|module|card|serial|uuid|index",
    re.IGNORECASE,
)
_OF_A_JOB = re.compile(
    r"^(?!.*(?:index|_id)$).*(?:status|state|health|time|date|version|mode|level|message|msg)|"
    r"job|pod|container|namespace|GPU_I_",
    re.IGNORECASE,
)
_OF_A_COLLECTOR = re.compile(
    r"(?:exported_)?(?:host|instance|url|endpoint|service)|.*(?:replica|prometheus|collector).*",
    re.IGNORECASE,
)
_GPU = re.compile(r"(?:.*/)?(gpu[^/]*)")
# A series runs beside another if this share of its readings come straight after one of the other's.
_INTERLEAVED = 0.8
_ONE_MOMENT_MS = 1000


def is_of_a_job(key: str) -> bool:
    """Whether a tag or a column says what a device is doing, and not which device it is."""
    return bool(_OF_A_JOB.search(key))


def is_of_a_part(key: str) -> bool:
    return bool(_OF_A_PART.search(key))


def labels_of(metric: Metric, device: str) -> Labels:
    """The device that the usual tags name, and then the tags that may tell its series apart."""
    tags = {key.lower(): value for key, value in metric.tags.items() if value}
    # The text of a flat object may be anything, and a GPU with a UUID has no unknown parts.
    only_parts = not metric.name or (_UUID in tags and bool(_GPU.fullmatch(device)))
    found = [
        Label(key, value, shown=False)
        for key, value in sorted(tags.items())
        if not (is_of_a_job(key) or _OF_A_COLLECTOR.fullmatch(key))
        if not only_parts or (is_of_a_part(key) and not re.search("power|watt|energy", key))
    ]
    return (Label("", device), *found) if found else ()


class DeviceNames:
    """Learnt from the readings so far. It then names later series alike."""

    def __init__(
        self, channels: Sequence[Channel], blocks: Callable[[], Iterable[NDArray[np.void]]]
    ) -> None:
        """`blocks` gives the records in time order. Their devices index into `channels`."""
        self._by_uuid = _first_names_by_uuid(channels)
        self._kept: dict[Hashable, bool] = {}
        """For each device and key that had several values, whether they are parts."""
        rows = [(each.reference, self._by_gpu(each.labels)) for each in channels]
        keys = {label.key for _, labels in rows for label in labels} - {""}
        # Of two keys that say the same, the one that is tried last stays.
        for key in sorted(keys, key=lambda key: (is_of_a_part(key), -len(key), key)):
            apart, together = _numbered(rows), _numbered([(x, _without(y, key)) for x, y in rows])
            if together.max() == apart.max():
                rows = [(reference, _without(labels, key)) for reference, labels in rows]
                continue
            runs_beside, is_copy, is_constant = _compare(apart, together, blocks())
            for i in np.flatnonzero(np.bincount(together[np.unique(apart, True)[1]])[together] > 1):
                device, group = _fixed(rows[i][1]), together[i]
                # Even when idle, one GPU is more often listed twice than two draw exactly alike.
                copied = is_copy[group] and (not is_constant[group] or _GPU.fullmatch(device))
                are_parts = runs_beside[group] and (is_of_a_part(key) or not copied)
                self._kept[device, key] = bool(self._kept.get((device, key)) or are_parts)
            rows = [
                (x, y if self._kept.get((_fixed(y), key)) else _without(y, key)) for x, y in rows
            ]

    def name(self, channel: Channel) -> str:
        labels = self._by_gpu(channel.labels)
        device = _fixed(labels)
        kept = (x.value for x in labels if self._kept.get((device, x.key), x.shown))
        return ("/".join(kept) or device) if labels else channel.name

    def _by_gpu(self, labels: Labels) -> Labels:
        first = self._by_uuid.get(_uuid_of(labels))
        return labels if first is None else (Label("", first), *labels[1:])


def _fixed(labels: Labels) -> str:
    return "/".join(label.value for label in labels if not label.key)


def _without(labels: Labels, key: str) -> Labels:
    return tuple(label for label in labels if label.key != key)


def _uuid_of(labels: Labels) -> str:
    return next((label.value for label in labels if label.key == _UUID), "")


def _first_names_by_uuid(channels: Sequence[Channel]) -> dict[str, str]:
    names = defaultdict(list)
    for labels in (each.labels for each in channels):
        if (uuid := _uuid_of(labels)) and (gpu := _GPU.fullmatch(labels[0].value)):
            names[uuid].append(gpu)
    # One that several GPUs of a host share is a placeholder.
    return {uuid: gpus[0][0] for uuid, gpus in names.items() if len({x[1] for x in gpus}) == 1}


def _numbered(rows: Sequence[tuple[bool, Labels]]) -> I64:
    """A number for each distinct row. One with no labels is like no other."""
    numbers: dict[Hashable, int] = {}
    return np.array(
        [numbers.setdefault(r if r[1] else i, len(numbers)) for i, r in enumerate(rows)]
    )


def _compare(
    series: I64, group: I64, blocks: Iterable[NDArray[np.void]]
) -> tuple[Bools, Bools, Bools]:
    """For each group of series: whether some run side by side, are all alike, and never change.

    Both arrays have an entry for each channel.
    """
    count, groups = series.max() + 1, group.max() + 1
    readings, switches, at_once, sum_w, squares = np.zeros((5, count))
    last_series, last_ms = np.full(groups, -1), np.zeros(groups, np.int64)
    for block in blocks:
        records = block[stable_order(group[block["device"]], groups)]
        own, of, time_ms = series[records["device"]], group[records["device"]], records["time_ms"]
        # What each reading's group read before it.
        firsts = np.diff(of, prepend=-1) != 0
        before = np.where(firsts, last_series[of], np.roll(own, 1))
        before_ms = np.where(firsts, last_ms[of], np.roll(time_ms, 1))
        last_series[of], last_ms[of] = own, time_ms
        switched, watts = (before >= 0) & (before != own), records["watts"].astype(np.float64)
        readings += np.bincount(own, minlength=count)
        switches += np.bincount(own, switched, count)
        at_once += np.bincount(own, switched & (time_ms - before_ms < _ONE_MOMENT_MS), count)
        sum_w += np.bincount(own, watts, count)
        squares += np.bincount(own, watts**2, count)

    group_of = np.zeros(count, np.int64)
    group_of[series] = group

    def highest(values: NDArray[np.float64] | Bools) -> NDArray[np.float64]:
        found = np.full(groups, -np.inf)
        np.maximum.at(found, group_of, values)
        return found

    interleaved = (readings > 1) & (switches >= _INTERLEAVED * readings)
    runs_beside = np.where(highest(readings) > 1, highest(interleaved), highest(at_once)) > 0
    spreads = (highest(each) + highest(-each) for each in (readings, sum_w, squares))
    varies = ~np.isclose(squares * readings, sum_w**2, rtol=1e-9)
    return runs_beside, ~np.any(list(spreads), axis=0), highest(varies) == 0
