"""A site with its settings: all that a stage is built from, and what a reload replaces."""

from dataclasses import dataclass
from functools import cached_property

from wattkeep.model.errors import InputError
from wattkeep.model.settings import Settings
from wattkeep.model.site import Site


@dataclass(frozen=True, eq=False)
class Setup:
    site: Site
    settings: Settings

    @cached_property
    def outline(self) -> object:
        """What gives a deployment its partitions and its totals. A reload cannot change it."""
        site = self.site
        msbs = [site.tree.names[msb] for msb in site.tree.msbs]
        return msbs, [(each.name, each.domains) for each in site.buildings], len(site.networks)

    @cached_property
    def wiring(self) -> object:
        """What gives the domain stages' arrays their meaning. Ratings and loads are not in it."""
        devices = self.site.tree.devices
        return [(d.name, d.level, d.feeds, d.metered, d.psus, d.gpus) for d in devices]

    def must_follow(self, before: "Setup") -> None:
        """Raises InputError unless a reload can lead from that set-up to this one."""
        if self.outline != before.outline:
            raise InputError(
                "a reload cannot change the MSBs, buildings or networks of a site, which give it "
                "its partitions; start a deployment with another kafka.prefix"
            )
