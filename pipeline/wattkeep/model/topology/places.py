"""Where an alert's subject stands in a site."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from wattkeep.model.topology.site import SITE, Site


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == each or fnmatchcase(name, each) for each in patterns)


class Places:
    def __init__(self, site: Site) -> None:
        tree = site.tree
        self._heads = {tree.names[head] for head in tree.heads}
        self._parents: dict[str, tuple[str, ...]] = {SITE: ()}
        self._parents |= {network.name: (SITE,) for network in site.networks}
        self._parents |= {host: (rack,) for host, rack in site.hosts.items()}
        self._parents |= {device.name: device.feeds or (SITE,) for device in tree.devices}
        for loop in (site.cooling and site.cooling.loops) or ():
            if loop.name not in self._parents:
                self._parents[loop.name] = (loop.msb,)
                self._parents |= {rack: (*self._parents[rack], loop.name) for rack in loop.racks}
        for building in site.buildings:
            self._parents[building.name] = (SITE,)
            for domain in building.domains:
                self._parents[tree.names[tree.heads[domain]]] = (building.name,)

    @property
    def names(self) -> Iterable[str]:
        return self._parents.keys()

    def lineage(self, subject: str) -> tuple[str, ...]:
        """The subject, then all that is above it, nearest first. A rack has both its feeds."""
        found = [subject]
        for name in found:
            # A port is `rack/nic0/plane3`. Anything unknown, such as a job, is under the site.
            above = self._parents.get(name, (name.rpartition("/")[0] or SITE,))
            found += [each for each in above if each not in found and each != SITE]
        return (*found, SITE) if subject != SITE else (SITE,)

    def msb(self, lineage: Sequence[str]) -> str | None:
        return next((name for name in lineage if name in self._heads), None)

    def common(self, lineages: Sequence[Sequence[str]]) -> str:
        """The lowest place that holds them all. Of two feeds that both do, the first."""
        shared = set(lineages[0]).intersection(*lineages[1:])
        return next(name for name in lineages[0] if name in shared)
