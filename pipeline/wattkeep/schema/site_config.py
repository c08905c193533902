"""A site with its settings: all that a stage is built from, and what a reload replaces."""

from dataclasses import dataclass
from functools import cached_property

from wattkeep.model.errors import InputError
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings


@dataclass(frozen=True, eq=False)
class SiteConfig:
    site: Site
    settings: Settings

    @cached_property
    def partition_layout(self) -> object:
        """What gives a deployment its partitions and its totals. A reload cannot change it."""
        site = self.site
        heads = [site.tree.names[head] for head in site.tree.heads]
        return heads, [(each.name, each.domains) for each in site.buildings], len(site.networks)

    @cached_property
    def sensor_layout(self) -> object:
        """What gives the domain stages' arrays their meaning. Ratings and loads are not in it."""
        site = self.site
        devices = [
            (d.name, d.level, d.feeds, d.metered, d.psus, d.gpus, d.phases, d.platform)
            for d in site.tree.devices
        ]
        return devices, site.limits.names[len(devices) :]

    def must_follow(self, before: "SiteConfig") -> None:
        """Raises InputError unless a reload can lead from that set-up to this one."""
        if self.partition_layout != before.partition_layout:
            raise InputError(
                "a reload cannot change the MSBs, buildings or networks of a site, which give it "
                "its partitions; start a deployment with another kafka.prefix"
            )
