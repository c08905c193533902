"""Which cables of a fabric to have switched off. `model/fabric/isolation.py` has the rules."""

from collections.abc import Collection, Set

from wattkeep.model.fabric.cabling import Cabling
from wattkeep.model.fabric.isolation import Bounds, choose_isolated
from wattkeep.model.topology.places import matches
from wattkeep.schema.settings.fabric import FabricSettings

_FALLEN_TRIED = 4
"""In one tick, since each costs a search of the fabric. The others are tried when they come up."""


def isolation_bounds(cabling: Cabling, settings: FabricSettings) -> Bounds:
    keep = {node for node in cabling.of_node if matches(node, settings.keep)}
    return Bounds(settings.max_uplinks_out, settings.max_held_out, keep)


class Isolating:
    def __init__(self, cabling: Cabling, settings: FabricSettings) -> None:
        self._cabling, self._bounds = cabling, isolation_bounds(cabling, settings)
        self._asked: object = None
        self._answer: list[int] = []

    def choose(self, waiting: Collection[int], down: Set[int], denied: Set[int]) -> list[int]:
        """Those that are `denied` already stay first, so that ports are not swapped about.

        A link that is down by itself loses nothing by being switched off, but it may come up at any
        time. So it is judged last, as if it alone were up.
        """
        fallen = {link for link in waiting if link in down and link not in denied}
        wanted = sorted(set(waiting) - fallen, key=lambda link: (link not in denied, link))
        if (asked := (wanted, fallen, set(down))) != self._asked:
            chosen = choose_isolated(self._cabling, wanted, down, self._bounds)
            for link in sorted(fallen)[:_FALLEN_TRIED]:
                more = [*chosen, link]
                chosen = (
                    more
                    if choose_isolated(self._cabling, more, down, self._bounds) == more
                    else chosen
                )
            self._asked, self._answer = asked, chosen
        return self._answer
