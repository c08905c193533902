"""From ports' states and running totals to NIC frames, which hold only changes and rises.

A counter's first reading is its baseline. A fall is a wrap if 32 bits explain it with a small
rise, and otherwise a reset, which counts as no errors at all. Readings that are no newer than the
last of their counter are ignored, so a duplicate can never look like a fall.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from wattkeep.ingest.mapping.channels import CounterField, PortChannels, Rows
from wattkeep.model.arrays import F64, I32, I64
from wattkeep.model.messages.frames import (
    WITNESSES_AGREE_S,
    Counter,
    HeardPorts,
    LinkCounts,
    LinkStates,
    NicFrame,
    Origin,
    PortState,
)
from wattkeep.model.topology.site import Site

_REFRESH_S = 60
_SPARE_REFRESHED_FOR_S = 86_400
"""A port that the site does not describe is given up when it has had no reading for so long."""
_WRAP = 2.0**32
_MOST_ACROSS_A_WRAP = 2.0**20


class _Last:
    """The newest reading of one field on each port. NaN before the first."""

    def __init__(self, ports: int) -> None:
        self.value = np.full(ports, np.nan)
        self.time_ms = np.full(ports, -np.inf)

    def follow(self, rows: Rows) -> tuple[Rows, F64]:
        """The rows that are news, in order, and the value before each."""
        rows = rows.where(rows.time_ms > self.time_ms[rows.channel]).in_order()
        before = rows.before(rows.value, self.value)
        newest = rows.where(rows.lasts)
        self.value[newest.channel], self.time_ms[newest.channel] = newest.value, newest.time_ms
        return rows, before


class _DownWitnesses:
    """Collectors count the same downs under different names, and are read at different times. So a
    port has had as many as its best witness has lately seen.
    """

    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, dict[str, float]]] = {}

    def forget(self, tick: int) -> None:
        self._seen = {k: v for k, v in self._seen.items() if tick < v[0] + WITNESSES_AGREE_S}

    def news(self, tick: int, port: int, witness: str, downs: float) -> float:
        """How many of these no other has told of."""
        _, seen = self._seen.get(port, (tick, {}))
        told = max(seen.values(), default=0)
        seen[witness] = seen.get(witness, 0) + downs
        self._seen[port] = tick, seen
        return max(seen.values()) - told


class Ports:
    def __init__(
        self, site: Site, channels: PortChannels, origin: Origin, refresh_s: int | None = _REFRESH_S
    ) -> None:
        self._site, self._channels, self._origin = site, channels, origin
        self._refresh_s = refresh_s
        self._states = _Last(channels.ports)
        self._totals: dict[CounterField, _Last] = {}
        self._downs = _DownWitnesses()
        self.heard: HeardPorts | None = None
        self.retold_at: int | None = None
        """A tick whose frames give every known state, and not only the changes."""

    def frames(self, tick: int, rows: Rows) -> list[NicFrame]:
        """One for each network. The news of other ports is left in `heard`."""
        channels, self.heard = self._channels, None
        if not (channels.network_bounds[-1] or channels.heard):
            return []
        changed, blips = self._follow_states(rows.within(channels.port_state))
        told = np.unique(changed)
        if self._refresh_s:
            one_in = 1 if tick == self.retold_at else self._refresh_s
            refreshed = np.arange(tick % one_in, channels.ports, one_in)
            is_recent = self._states.time_ms[refreshed] > (tick - _SPARE_REFRESHED_FOR_S) * 1000
            refreshed = refreshed[is_recent | (refreshed < channels.network_bounds[-1])]
            told = np.union1d(told, refreshed[~np.isnan(self._states.value[refreshed])])
        state = self._states.value[told].astype(np.uint8)
        port, counter, rise = self._counts(tick, rows, blips)

        def news(
            start: int, stop: int, links: Callable[[I64], I32]
        ) -> tuple[LinkStates | None, LinkCounts | None]:
            at, to = (slice(*np.searchsorted(each, [start, stop])) for each in (told, port))
            states = LinkStates(links(told[at]), state[at])
            counts = LinkCounts(
                links(port[to]), counter[to].astype(np.uint8), rise[to].astype(np.uint32)
            )
            return states if len(states.link) else None, counts if len(counts.link) else None

        first_spare = channels.network_bounds[-1]
        if len(spare := np.union1d(told[told >= first_spare], port[port >= first_spare])):
            owners, names = zip(*(channels.heard[i] for i in spare - first_spare), strict=True)
            parts = news(
                first_spare, channels.ports, lambda x: spare.searchsorted(x).astype(np.int32)
            )
            self.heard = HeardPorts(owners, names, *parts)
        return [
            NicFrame(
                *(tick, number, self._origin, self._site.networks[number].digest),
                *news(start, stop, partial(self._links, first=start)),
            )
            for number, (start, stop) in enumerate(pairwise(channels.network_bounds))
        ]

    def quiet_frames(self, tick: int) -> list[NicFrame]:
        networks = enumerate(self._site.networks)
        return [NicFrame(tick, number, self._origin, each.digest) for number, each in networks]

    def _links(self, ports: I64, first: int) -> I32:
        links = self._channels.links
        return (ports - first if links is None else links[ports]).astype(np.int32)

    def _follow_states(self, rows: Rows) -> tuple[I64, I64]:
        """The ports that changed, and the falls that were over before the tick was."""
        # Where a port's admin and line states share a time, the worse comes last and stands.
        rows, before = self._states.follow(rows.where(np.argsort(rows.value)))
        fell = rows.channel[(before == PortState.UP) & (rows.value != PortState.UP)]
        return rows.channel[rows.value != before], fell[self._states.value[fell] == PortState.UP]

    def _counts(self, tick: int, rows: Rows, blips: I64) -> tuple[I64, I64, F64]:
        """Port, counter and rise, sorted by port."""
        found: list[tuple[I64, Counter, F64]] = [(blips, Counter.DOWNS, np.ones(len(blips)))]
        self._downs.forget(tick)
        ports: list[int] = []
        downs: list[float] = []
        for field, block in self._channels.counters.items():
            if field not in self._totals:
                self._totals[field] = _Last(self._channels.ports)
            news, before = self._totals[field].follow(rows.within(block))
            rise = news.value - before
            if field.bits is None:
                wrapped = (rise < 0) & (before < _WRAP) & (rise + _WRAP < _MOST_ACROSS_A_WRAP)
                rise[wrapped] += _WRAP
            else:
                found.append(
                    _once(news.channel[news.value == 2**field.bits - 1], Counter.SATURATED)
                )
            found.append(_once(news.channel[rise < 0], Counter.RESETS))
            risen, rise = news.channel[rise > 0], rise[rise > 0]
            if field.counter is Counter.DOWNS:
                for port, count in zip(risen.tolist(), rise.tolist(), strict=True):
                    ports.append(port)
                    downs.append(self._downs.news(tick, port, field.name, count))
            else:
                found.append((risen, field.counter, rise))
        is_new = np.array(downs) > 0
        found.append((np.array(ports, np.int64)[is_new], Counter.DOWNS, np.array(downs)[is_new]))
        # Fields overlap: a frame with a bad CRC is also a receive error. So the highest stands.
        sums = [_summed(port * len(Counter) + counter, rise) for port, counter, rise in found]
        keys, at = np.unique(np.concatenate([key for key, _ in sums]), return_inverse=True)
        highest = np.zeros(len(keys))
        np.maximum.at(highest, at, np.concatenate([rise for _, rise in sums]))
        return keys // len(Counter), keys % len(Counter), np.minimum(highest, _WRAP - 1)


def _once(ports: I64, counter: Counter) -> tuple[I64, Counter, F64]:
    ports = np.unique(ports)
    return ports, counter, np.ones(len(ports))


def _summed(key: I64, rise: F64) -> tuple[I64, F64]:
    keys, at = np.unique(key, return_inverse=True)
    return keys, np.asarray(np.bincount(at, rise, len(keys)), np.float64)
