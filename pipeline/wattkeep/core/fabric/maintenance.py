"""Windows in which faults are expected."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from wattkeep.model.fabric.network import Network
from wattkeep.model.messages.commands import Maintenance
from wattkeep.model.state import Processor, stored
from wattkeep.schema.settings.fabric import MaintenanceWindow


class MaintenanceWindows(Processor, tag="maintenance_windows"):
    _ordered: list[tuple[float, float, tuple[str, ...]]] = stored("ordered")
    _givers: list[Maintenance] = stored("orders")
    """The same windows with who gave them, where that is known."""

    def __init__(self, network: Network, standing: Iterable[MaintenanceWindow]) -> None:
        self._network = network
        self._standing = [(w.start.timestamp(), w.end.timestamp(), w.match) for w in standing]
        self._ordered, self._givers = [], []

    def add(self, order: Maintenance) -> None:
        self._ordered.append((order.start, order.end, order.match))
        self._givers = [*(each for each in self._givers if order.tick < each.end), order]

    def standing(self, tick: int, network: int) -> list[Maintenance]:
        known = {(each.start, each.end, each.match): each for each in self._givers}
        return [
            known.get((int(start), int(end), match))
            or Maintenance(0, network, int(start), int(end), match)
            for start, end, match in self._ordered
            if tick < end
        ]

    def covered(self, tick: int, links: Iterable[int]) -> set[int]:
        """Those of the links that a window covers now, by their name or that of their host or
        switch.
        """
        self._ordered = [window for window in self._ordered if tick < window[1]]
        windows = (*self._standing, *self._ordered)
        patterns = [each for start, end, match in windows if start <= tick < end for each in match]
        if not patterns:
            return set()
        return {link for link in links if _matches(self._network, link, patterns)}


def matches_any(network: Network, pattern: str) -> bool:
    return any(_matches(network, link, [pattern]) for link in range(network.links))


def _matches(network: Network, link: int, patterns: Sequence[str]) -> bool:
    names = [network.link_name(link), *map(network.box_name, network.boxes(link))]
    return any(name == each or fnmatchcase(name, each) for each in patterns for name in names)
