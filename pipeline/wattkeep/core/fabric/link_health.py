"""Which links are sick, from their states, their counters and the vote of their paths.

A link that goes down is out at once. Each down also adds to a penalty that decays, so a link that
keeps flapping stays out between its flaps, and one that flapped long ago starts clean. A link that
was located by lost packets returns only on proof: probes that pass.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from wattkeep.core.fabric.voting import PathEvidence
from wattkeep.model.arrays import Bools
from wattkeep.model.fabric.cabled_network import CabledNetwork
from wattkeep.model.fabric.network import Network
from wattkeep.model.messages.frames import Counter, LinkCounts, LinkStates, PortState
from wattkeep.model.state import Processor, stored, stored_as
from wattkeep.schema.settings.fabric import FabricSettings

DOWN_PENALTY = 1000.0
_FORGOTTEN_BELOW = 0.1
# A link that loses most of this many packets is dead. One that loses less must win the vote three
# times to count as faulty.
_DEAD_PACKETS = 20
_WINS_FOR_LOSSY = 2.5


@stored_as("link_fault_kind")
class Fault(StrEnum):
    """The worst first."""

    DOWN = "down"
    FLAPPING = "flapping"
    LOSSY = "lossy"
    SATURATED = "saturated"


@stored_as("link_record")
@dataclass(slots=True)
class _Record:
    penalty: float = 0.0
    errors: float = 0.0
    wins: float = 0.0
    down: bool = False
    saturated: bool = False
    located: Fault | None = None
    """What its paths show, until enough probes have passed."""
    probes_passed: int = 0
    troubled: int = 0
    pardoned: bool = False
    fault: Fault | None = None
    switched_off: bool = False


class LinkHealth(Processor, tag="link_health"):
    """Keeps a record only of links that have lately had trouble."""

    _records: dict[int, _Record] = stored("records")
    _last: int | None = stored("last")
    _state_known: Bools = stored("state_known")
    in_use: Bools = stored("in_use")
    unused: set[int] = stored("unused")
    """Down since their first sample."""

    def __init__(self, network: Network, settings: FabricSettings) -> None:
        self._settings = settings
        # Elsewhere no NIC is kept off the link, so its outage ends as soon as the port is up.
        self._readmit_s = settings.readmit_s if network.is_computed else 0
        self._downs_are_counted = isinstance(network, CabledNetwork)
        self._records = {}
        self._last = None
        self._state_known = np.zeros(network.links, np.bool_)
        # A cable that the site lists is meant to be up, even if it is down when first heard.
        self.in_use = np.full(network.links, isinstance(network, CabledNetwork))
        self.unused = set()
        self.downs: dict[int, int] = {}
        self.transitions: dict[int, int] = {}
        self.erring: set[int] = set()
        self.resets: set[int] = set()
        """What the latest tick brought. Transitions are only of ports whose state is not known."""

    @property
    def down(self) -> set[int]:
        """The links that are down according to their own state."""
        return {link for link, record in self._records.items() if record.down}

    @property
    def switched_off(self) -> set[int]:
        return {link for link, record in self._records.items() if record.switched_off}

    def grow(self, links: int) -> None:
        """For a network whose ports become known as they are heard."""
        more = 0, links - len(self.in_use)
        self.in_use, self._state_known = np.pad(self.in_use, more), np.pad(self._state_known, more)

    def forget(self, link: int) -> None:
        self._records.pop(link, None)
        self.in_use[link] = False

    @property
    def suspects(self) -> list[int]:
        """The links that can explain lost packets."""
        return [
            link
            for link, record in self._records.items()
            if record.down
            or link in self.downs
            or (record.fault and record.fault is not Fault.SATURATED)
        ]

    def take_ports(self, tick: int, states: Iterable[LinkStates], counts: list[LinkCounts]) -> None:
        self._decay(tick)
        rises = _rises(counts)
        if counted := rises[Counter.DOWNS]:
            self.in_use[list(counted)] = True
        fell = self._take_states(states)
        self.downs = {} if self._downs_are_counted else fell
        # The counter and the state report the same events, and the counter misses none.
        self.downs |= {link: max(self.downs.get(link, 0), rise) for link, rise in counted.items()}
        changes = rises[Counter.TRANSITIONS].items()
        self.transitions = {link: rise for link, rise in changes if not self._state_known[link]}
        for link, rise in changes:
            if self._state_known[link] and rise > 1:
                self.downs[link] = max(self.downs.get(link, 0), rise // 2)
        halves = {link: rise / 2 for link, rise in self.transitions.items()}
        for link, count in (halves | self.downs).items():
            self._trouble(tick, link).penalty += DOWN_PENALTY * count
        for link, rise in rises[Counter.ERRORS].items():
            self._trouble(tick, link).errors += rise
        threshold = self._settings.error_threshold
        self.erring = {x for x in rises[Counter.ERRORS] if self._records[x].errors > threshold}
        self.resets = set(rises[Counter.RESETS])
        for link in self.resets & self._records.keys():
            self._records[link].saturated = False
        for link in rises[Counter.SATURATED]:
            self._records.setdefault(link, _Record()).saturated = True

    def take_paths(self, tick: int, evidence: PathEvidence) -> None:
        for link, packets in evidence.passed.items():
            record = self._records[link]
            record.probes_passed += packets
            if record.probes_passed >= self._settings.clean_probes:
                record.located = None
        for link, (lost, sent) in (evidence.still_losing | evidence.blamed).items():
            record = self._trouble(tick, link)
            record.probes_passed = 0
            record.wins += link in evidence.blamed
            if record.down or link in self.downs or record.located is Fault.DOWN:
                continue
            if lost >= max(_DEAD_PACKETS, sent / 2):
                record.located, record.penalty = Fault.DOWN, record.penalty + DOWN_PENALTY
                self.downs[link] = 1
            elif record.fault or record.wins > _WINS_FOR_LOSSY:
                record.located, record.wins = Fault.LOSSY, 0.0

    def pardon(self, links: Iterable[int]) -> None:
        """Forget these links' faults: their host or switch was the cause, so they return as soon as
        they are up.
        """
        for link in links:
            record = self._records.setdefault(link, _Record())
            record.penalty, record.pardoned = 0.0, True

    def judge(self, tick: int) -> dict[int, Fault]:
        """Every link that is faulty now."""
        faults, settings = {}, self._settings
        for link, record in self._records.items():
            # Most records hold only a stray error or two.
            if (
                record.fault
                or record.down
                or record.penalty
                or record.located
                or record.saturated
                or record.errors > settings.error_threshold
            ):
                record.fault = self._judge(tick, record)
            if record.fault:
                faults[link] = record.fault
            else:
                record.pardoned = False
        return dict(sorted(faults.items()))

    def _trouble(self, tick: int, link: int) -> _Record:
        record = self._records.setdefault(link, _Record())
        record.troubled = tick
        return record

    def _decay(self, tick: int) -> None:
        elapsed_s, self._last = tick - (tick if self._last is None else self._last), tick
        kept = 0.5 ** (elapsed_s / self._settings.half_life_s)
        forgotten = []
        for link, record in self._records.items():
            record.penalty *= kept
            record.errors *= kept
            record.wins *= kept
            if (
                record.errors < _FORGOTTEN_BELOW
                and record.wins < _FORGOTTEN_BELOW
                and record.penalty / DOWN_PENALTY < _FORGOTTEN_BELOW
                and not (record.fault or record.down)
            ):
                forgotten.append(link)
        for link in forgotten:
            del self._records[link]

    def _take_states(self, parts: Iterable[LinkStates]) -> dict[int, int]:
        downs = {}
        for states in parts:
            links, down = states.link.astype(np.intp), states.state != PortState.UP.value
            self._state_known[links] = True
            if np.count_nonzero(down):
                self.in_use[links[~down]] = True
                watched = {*self._records, *self.unused}
            else:
                self.in_use[links] = True
                watched = self.down | self.unused
                if not watched:
                    continue
            news = down | np.isin(links, list(watched))
            for link, state in zip(links[news].tolist(), states.state[news].tolist(), strict=True):
                is_down = state != PortState.UP
                if not self.in_use[link]:
                    self.unused.add(link)
                    continue
                self.unused.discard(link)
                record = self._records.setdefault(link, _Record())
                if is_down and not record.down:
                    downs[link] = 1
                record.down, record.switched_off = is_down, state == PortState.ADMIN_DOWN
        return downs

    def _judge(self, tick: int, record: _Record) -> Fault | None:
        settings = self._settings
        held = None if record.fault is Fault.SATURATED else record.fault
        if record.down:
            record.troubled = tick
        if record.penalty > (settings.reuse if held is Fault.FLAPPING else settings.suppress):
            return Fault.FLAPPING
        if record.down:
            return held or Fault.DOWN
        if record.located or record.errors > settings.error_threshold:
            return held or record.located or Fault.LOSSY
        if held and not record.pardoned and tick - record.troubled < self._readmit_s:
            return held
        return Fault.SATURATED if record.saturated else None


def _rises(parts: Iterable[LinkCounts]) -> defaultdict[int, dict[int, int]]:
    """By counter, and then by link."""
    rises: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for counts in parts:
        columns = counts.counter.tolist(), counts.link.tolist(), counts.rise.tolist()
        for counter, link, rise in zip(*columns, strict=True):
            if rise:
                rises[counter][link] = rises[counter].get(link, 0) + rise
    return rises
