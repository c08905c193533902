"""Windows in which faults are expected."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from wattkeep.model.commands import Maintenance
from wattkeep.model.network import Network
from wattkeep.model.settings.fabric import MaintenanceWindow


class MaintenanceWindows:
    def __init__(self, network: Network, standing: Iterable[MaintenanceWindow]) -> None:
        self._network = network
        self._windows = [(w.start.timestamp(), w.end.timestamp(), w.match) for w in standing]

    def add(self, order: Maintenance) -> None:
        self._windows.append((order.start, order.end, order.match))

    def covered(self, tick: int, links: Iterable[int]) -> set[int]:
        """Those of the links that a window covers now, by their name or that of their box."""
        self._windows = [window for window in self._windows if tick < window[1]]
        patterns = [each for start, _, match in self._windows if start <= tick for each in match]
        return {link for link in links if self._matches(link, patterns)} if patterns else set()

    def _matches(self, link: int, patterns: Sequence[str]) -> bool:
        network = self._network
        names = [network.link_name(link), *map(network.box_name, network.boxes(link))]
        return any(name == each or fnmatchcase(name, each) for each in patterns for name in names)
