"""Finds a site's meters, PSUs and hosts by name."""

from wattkeep.model.errors import unknown
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.wiring import LINES

UNWIRED = -1


class SensorNames:
    """The meters, lines and PSUs of a site, by name. Letter case matters only where it must."""

    def __init__(self, site: Site) -> None:
        layout = site.sensors
        self._site = site
        meters = (site.tree.names[device] for device in layout.metered)
        psus = map(layout.psu_name, range(len(layout.psu_rack)))
        lines = (f"{site.tree.names[at]}/{line}" for at in layout.line_metered for line in LINES)
        positions = [
            *layout.line.ravel().tolist(),
            *layout.meter.tolist(),
            *layout.psu_power.tolist(),
        ]
        self._exact: dict[str, int] = dict(zip([*lines, *meters, *psus], positions, strict=True))
        self._folded: dict[str, int] = {}
        for name, position in self._exact.items():
            folded = name.casefold()
            self._folded[folded] = UNWIRED if folded in self._folded else position

    def find(self, name: str) -> int:
        found = self._exact.get(name)
        return self._folded.get(name.casefold(), UNWIRED) if found is None else found

    def exact(self, name: str) -> int:
        return self._exact.get(name, UNWIRED)

    def explain(self, name: str) -> str:
        """Why `find` found nothing."""
        tree = self._site.tree
        if name not in tree.index:
            return unknown("device", name, [*self._exact, *self._site.hosts])
        psus = f', or name its PSUs, like "{name}/psu1"' if tree.psus[tree.index[name]] else ""
        return f'device "{name}" has no meter in the site; give it one{psus}'


def known_host(site: Site, name: str) -> str | None:
    """The site's name for a host, which may be given with its domain or a port."""
    bare = name.partition(":")[0]
    return next((each for each in (name, bare, bare.partition(".")[0]) if each in site.hosts), None)
