"""Makes one link of the two ends of a cable, which are read apart and at different times.

1. The end whose state changed last speaks for the link. An end that is switched off outranks that.
   A first reading is no change: a dead switch's last word was "up".
2. Each end's state and each end's counter is a witness of the same downs. So a link has had as
   many as its best witness has lately seen.
3. Errors around a down come from the link's training, and say nothing of its health.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from wattkeep.model.arrays import U8
from wattkeep.model.messages.frames import (
    WITNESSES_AGREE_S,
    Counter,
    LinkCounts,
    LinkStates,
    PortState,
)
from wattkeep.model.state import Processor, stored, stored_as

_UNHEARD = 255
_TRAINING_S = 15


@stored_as("cable_downs")
@dataclass(slots=True)
class _Downs:
    moved: int
    """When the link last fell or rose."""
    seen: dict[str, float] = field(default_factory=dict)
    """By witness."""
    told: int = 0


class CableEnds(Processor, tag="cable_ends"):
    _state: U8 = stored("state")
    _link_state: U8 = stored("link_state")
    _downs: dict[int, _Downs] = stored("downs")

    def __init__(self, links: int) -> None:
        self._state = np.full(2 * links, _UNHEARD, np.uint8)
        self._link_state = np.full(links, _UNHEARD, np.uint8)
        self._downs = {}

    def merge(
        self, tick: int, states: Iterable[LinkStates], counts: Iterable[LinkCounts]
    ) -> tuple[list[LinkStates], list[LinkCounts]]:
        """From parts that number ends to parts that number links, with every down as a count."""
        self._downs = {k: v for k, v in self._downs.items() if tick < v.moved + WITNESSES_AGREE_S}
        changed = np.array(sorted(self._take_states(tick, states)), np.int32)
        rises: dict[tuple[int, int], int] = defaultdict(int)
        for part in counts:
            columns = part.link.tolist(), part.counter.tolist(), part.rise.tolist()
            for end, counter, rise in zip(*columns, strict=True):
                if counter in (Counter.DOWNS, Counter.TRANSITIONS):
                    downs = rise if counter == Counter.DOWNS else rise / 2
                    self._witness(tick, end, str(counter), downs)
                else:
                    rises[end // 2, counter] += rise
        for link, own in self._downs.items():
            most = int(max(own.seen.values(), default=0))
            rises[link, Counter.DOWNS], own.told = most - own.told, most
            if tick < own.moved + _TRAINING_S:
                rises.pop((link, Counter.ERRORS), None)
        rows = np.array([(*key, rise) for key, rise in rises.items() if rise], np.int64)
        links, counters, amounts = rows.reshape(-1, 3).T.clip(max=2**32 - 1)
        merged = LinkCounts(
            links.astype(np.int32), counters.astype(np.uint8), amounts.astype(np.uint32)
        )
        return [LinkStates(changed, self._link_state[changed])], [merged]

    def _take_states(self, tick: int, states: Iterable[LinkStates]) -> dict[int, int]:
        news: dict[int, int] = {}
        for part in states:
            moved = part.state != self._state[part.link]
            for end, state in zip(
                part.link[moved].tolist(), part.state[moved].tolist(), strict=True
            ):
                if (before := self._state[end]) != _UNHEARD:
                    self._witness(tick, end, "state", float(before == PortState.UP))
                self._state[end], other = state, self._state.item(end ^ 1)
                told = max(state, other) if before == _UNHEARD != other else state
                # Of two ends that change in one tick, the worse stands.
                news[end // 2] = max(news.get(end // 2, told), told)
        for link, state in news.items():
            is_off = PortState.ADMIN_DOWN in self._state[2 * link : 2 * link + 2]
            self._link_state[link] = PortState.ADMIN_DOWN if is_off else state
        return news

    def _witness(self, tick: int, end: int, kind: str, downs: float) -> None:
        own, witness = self._downs.setdefault(end // 2, _Downs(tick)), f"{kind}/{end % 2}"
        own.moved, own.seen[witness] = tick, own.seen.get(witness, 0) + downs
