"""Small fabrics of cables, and a fabric stage that is told of their ends."""

import numpy as np

from tests.support.sites import settings
from wattkeep.core.fabric_stage import FabricStage
from wattkeep.model.fabric.cabled_network import cabled_network
from wattkeep.model.fabric.cabling import Cable, End, build_cabling
from wattkeep.model.messages.commands import RerouteCommand
from wattkeep.model.messages.frames import Counter, LinkCounts, LinkStates, NicFrame, Origin
from wattkeep.model.messages.results import LinkFault
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import Tree
from wattkeep.schema.site_config import SiteConfig


def cabling_of(leaves, spines, rails=1):
    """Host `gpuN` is on leaf N, and on the following ones for its further rails."""
    cables = [
        Cable(
            End(f"gpu{n}", f"mlx5_{rail}/1"), End(f"leaf{(n + rail) % leaves}", f"{rail + 1}"), 400
        )
        for n in range(leaves)
        for rail in range(rails)
    ]
    cables += [
        Cable(End(f"leaf{leaf}", f"{spine + 11}"), End(f"spine{spine}", f"{leaf + 1}"), 400)
        for leaf in range(leaves)
        for spine in range(spines)
    ]
    names = sorted({each.upper.node for each in cables})
    return build_cabling({name: 0xA00 + i for i, name in enumerate(names)}, cables)


class Fabric:
    """All its ports are up at first. Host `gpuN` is in rack `rN`."""

    def __init__(self, cabling, *overrides):
        racks = {host: host.replace("gpu", "r") for host in cabling.hosts}
        self.network = cabled_network("fabric", cabling, racks)
        site = Site("site", Tree(()), networks=(self.network,))
        self.stage = FabricStage(SiteConfig(site, settings(*overrides)), 0)
        self.tick, self.outputs = 1000, []
        self.step(1, dict.fromkeys(range(self.network.reported), 0))

    def step(self, seconds, states=(), downs=(), errors=()):
        """The readings come in the first second, by the name or the number of their end. Gives the
        links that are denied after the last.
        """

        def numbered(given):
            return [
                (self.network.find_end(k) if isinstance(k, str) else k, v)
                for k, v in dict(given).items()
            ]

        end, state = np.array(numbered(states), np.int32).reshape(-1, 2).T
        rows = [(k, Counter.DOWNS, v) for k, v in numbered(downs)]
        rows += [(k, Counter.ERRORS, v) for k, v in numbered(errors)]
        counted, counter, rise = np.array(rows, np.int32).reshape(-1, 3).T
        parts = (
            LinkStates(end, state.astype(np.uint8)),
            LinkCounts(counted, counter.astype(np.uint8), rise.astype(np.uint32)),
        )
        for i in range(seconds):
            frame = NicFrame(
                self.tick, 0, Origin.LIVE, self.network.digest, *(parts if i == 0 else ())
            )
            self.outputs += self.stage.push(frame)
            self.tick += 1
        return self.of(RerouteCommand)[-1].denied.tolist()

    def of(self, kind):
        return [each for each in self.outputs if isinstance(each, kind)]

    @property
    def incidents(self):
        return list({(each.link, each.start): each for each in self.of(LinkFault)}.values())
