"""What NICs see on their paths: loss, trims and marks, and the answers to probes.

Each NIC sends to one peer under the next T0, sprayed over 256 paths, equally many on each plane.
Only the paths that cross a fault are ever spelt out, and they keep MRC's states.
"""

from collections.abc import Mapping, Sequence, Set
from enum import IntEnum

import numpy as np
from numpy.random import Generator

from wattkeep.model.arrays import I64
from wattkeep.model.fabric.network import Network
from wattkeep.model.fabric.paths import Purpose, entropy, links_crossed
from wattkeep.model.messages.frames import PathCounts
from wattkeep_generators.link_faults import InjectedFault

# Assumptions, in packets a second. A NIC gives up on a dead path after a few of them.
_PATHS = 256
_PACKETS, _PACKETS_INTO_THE_VOID = 20_000, 200
_PROBES, _PROBES_WHEN_DENIED = 100, 500
_STRAY_LOSSES_PER_NIC = 1e-3
_RETRY_S = 5


class PathState(IntEnum):
    GOOD = 0
    SKIP = 1
    ASSUMED_BAD = 2
    DENIED = 3


class Spraying:
    """Rows are source, destination, entropy, sent, lost, trimmed and marked."""

    def __init__(self, network: Network, rng: Generator) -> None:
        self._network = network
        self._rng = rng
        self._per_plane = min(max(_PATHS // network.planes, 1), network.t1s)
        self._crossing: dict[InjectedFault, tuple[I64, I64, I64]] = {}

    def _paths(self, source: I64, plane: I64, slot: I64) -> I64:
        network = self._network
        t1 = (source * 7 + slot * (network.t1s // self._per_plane)) % network.t1s
        value = entropy(plane, t1, 0 * slot, slot)
        return np.array([source, (source + network.t1s + 1) % network.nics, value])

    def _paths_over(self, links: I64) -> I64:
        """The data paths that cross some links, which lie on one plane."""
        network, link = self._network, int(links[0])
        if link >= network.first_long_link:
            return np.zeros((3, 0), np.int64)
        plane, ends = link % network.planes, links // network.planes
        if link >= network.ports:
            plane, t0s = network.uplink_parts(link)[0], links[links < network.first_long_link]
            ends = np.flatnonzero(
                np.isin(np.arange(network.nics) // network.t1s, network.uplink_parts(t0s)[1])
            )
        senders = np.union1d(ends, (ends - network.t1s - 1) % network.nics)
        source, slot = (
            senders.repeat(self._per_plane),
            np.tile(np.arange(self._per_plane), len(senders)),
        )
        if link >= network.ports:
            t1 = (source * 7 + slot * (network.t1s // self._per_plane)) % network.t1s
            source, slot = (each[t1 == network.uplink_parts(link)[2]] for each in (source, slot))
        paths = self._paths(source, np.full(len(source), plane), slot)
        return paths[:, np.isin(links_crossed(network, *paths), links).any(axis=1)]

    def report(
        self,
        elapsed_s: int,
        faults: Sequence[InjectedFault],
        loss: Mapping[int, float],
        denied: Set[int],
    ) -> PathCounts | None:
        """`loss` is that of every link which drops packets now."""
        parts = [self._strays(), self._probes(elapsed_s, loss, denied)]
        for fault in faults:
            # Where a port shows the trouble itself, nothing is left for its paths to add.
            if fault.event.active(elapsed_s) and (
                not fault.at_ports or fault.event.event in ("link-loss", "congestion")
            ):
                parts.append(self._spray(elapsed_s, fault, denied))
            else:
                self._crossing.pop(fault, None)
        rows = np.concatenate(parts, axis=1)
        if not rows.shape[1]:
            return None
        return PathCounts(*rows[:2].astype(np.int32), *rows[2:].astype(np.uint32))

    def _spray(self, elapsed_s: int, fault: InjectedFault, denied: Set[int]) -> I64:
        if fault not in self._crossing:
            paths = self._paths_over(fault.links)
            state, retry_at = np.zeros((2, paths.shape[1]), np.int64)
            self._crossing[fault] = paths, state, retry_at
        paths, state, retry_at = self._crossing[fault]
        loss, congested = fault.loss(elapsed_s), fault.event.event == "congestion"
        # A retired path returns when its probe passes, which a link that loses 1% mostly allows.
        state[(retry_at <= elapsed_s) & ((loss < 1) | (state != PathState.ASSUMED_BAD))] = (
            PathState.GOOD
        )
        if denied:
            state[np.isin(links_crossed(self._network, *paths), list(denied)).any(axis=1)] = (
                PathState.DENIED
            )
        used = np.flatnonzero(state == PathState.GOOD)
        sent = np.full(len(used), _PACKETS_INTO_THE_VOID if loss == 1 else _PACKETS)
        lost = self._rng.binomial(sent, loss)
        trimmed, marked = (self._rng.binomial(sent, share * congested) for share in (0.01, 0.1))
        # Under a bad port every path of the plane is as bad, and a NIC keeps a floor of live ones.
        if not fault.at_ports:
            state[used[lost > 0]], retry_at[used[lost > 0]] = (
                PathState.ASSUMED_BAD,
                elapsed_s + _RETRY_S,
            )
            state[used[marked > 0]], retry_at[used[marked > 0]] = PathState.SKIP, elapsed_s + 2
        rows = np.vstack([paths[:, used], sent, lost, trimmed, marked])
        return rows[:, rows[4:].any(axis=0)]

    def _probes(self, elapsed_s: int, loss: Mapping[int, float], denied: Set[int]) -> I64:
        """Every link is probed. NICs tell of a probe that is lost, or that is of a denied link."""
        links = np.array(sorted(loss.keys() | denied), np.int64)
        links = links[
            [link >= self._network.ports or loss.get(link, 0) < 1 for link in links.tolist()]
        ]
        if not len(links):
            return np.zeros((7, 0), np.int64)
        source, value = np.array([self._probe(link, elapsed_s) for link in links.tolist()]).T
        crossed = links_crossed(self._network, source, source, value).tolist()
        losses = np.array([[loss.get(link, 0.0) for link in row] for row in crossed])
        is_denied = np.isin(links, list(denied))
        sent = np.where(is_denied, _PROBES_WHEN_DENIED, _PROBES)
        lost = self._rng.binomial(sent, 1 - (1 - losses).prod(axis=1))
        rows = np.array([source, source, value, sent, lost, 0 * sent, 0 * sent])
        return rows[:, ((lost > 0) | is_denied) & (losses[:, 0] < 1)]

    def _probe(self, link: int, elapsed_s: int) -> tuple[int, int]:
        """The NICs that can reach a link take turns."""
        network = self._network
        if link < network.ports:
            return link // network.planes, entropy(
                link % network.planes, 0, Purpose.T0_PROBE.value, 0
            )
        if link < network.first_long_link:
            plane, t0, t1 = network.uplink_parts(link)
            nics = range(t0 * network.t1s, min((t0 + 1) * network.t1s, network.nics))
            return nics[(elapsed_s * 37 + t1) % len(nics)], entropy(
                plane, t1, Purpose.T1_PROBE.value, 0
            )
        plane, t1, peer = network.long_link_parts(link)
        return (elapsed_s * 389 + t1) % network.nics, entropy(
            plane, t1, Purpose.LONG_PROBE.value, peer
        )

    def _strays(self) -> I64:
        """A sound network loses a packet now and then."""
        network, rng = self._network, self._rng
        count = rng.poisson(network.nics * _STRAY_LOSSES_PER_NIC)
        drawn = (
            rng.integers(most, size=count)
            for most in (network.nics, network.planes, self._per_plane)
        )
        return np.vstack([self._paths(*drawn), np.tile([[_PACKETS], [1], [0], [0]], count)])
