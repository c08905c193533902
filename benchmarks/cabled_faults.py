"""Link faults on irregular simulated fabrics: python -m benchmarks.cabled_faults [SEEDS [DAYS]]

Readings go through the mapper, the framer of ports and the fabric stage, and denied cables are
switched off. An incident is right if it names a faulty link in its time, or a node that rebooted or
one of its cables. A fault is found if an incident names its link in that time, and an isolation is
false if its link has no fault.
"""

import sys
from collections import Counter

import numpy as np

from tests.support.cabled_fabrics import POLL_S, CableCounters, random_cabling
from wattkeep import Settings
from wattkeep.core.fabric_stage import FabricStage
from wattkeep.ingest.framing.ports import Ports
from wattkeep.ingest.mapping.channels import Channels, Rows
from wattkeep.ingest.mapping.mapper import Mapper
from wattkeep.model.fabric.cabled_network import cabled_network
from wattkeep.model.messages.commands import RerouteCommand
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import LinkFault
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.site_config import SiteConfig

LATE_S = 1900
"""A node's collector may be silent for half an hour."""


def run(seed, duration_s):
    rng = np.random.default_rng(seed)
    network = cabled_network("fabric", random_cabling(rng, 16, 96), {})
    site = Site("x", build_tree([]), networks=(network,))
    plant, channels = CableCounters(network.cabling, duration_s, rng), Channels(site)
    mapper, ports = Mapper(site, channels, GatewayConfig()), Ports(site, channels, Origin.SIMULATED)
    stage = FabricStage(SiteConfig(site, Settings()), 0)
    news, isolations = [], []
    for second in range(0, duration_s, POLL_S // 2):
        rows = [
            (metric.time_ms, route.channel, route.convert(metric.fields[route.field]))
            for metric in plant.poll(second)
            for route in mapper.series(metric).routes
        ]
        time_ms, channel, value = np.array(rows, np.float64).reshape(-1, 3).T
        own = Rows(time_ms.astype(np.int64), channel.astype(np.int64), value)
        for each in stage.push(ports.frames(second, own)[0]):
            if isinstance(each, RerouteCommand):
                denied = set(each.denied.tolist())
                isolations += [(link, second) for link in denied - plant.switched_off]
                plant.switched_off = denied
            elif isinstance(each, LinkFault):
                news.append(each)
    return judge(network, plant, news, isolations)


def judge(network, plant, news, isolations):
    incidents = {(each.link, each.start): each for each in reversed(news)}.values()

    def is_faulty(link, second):
        return any(x.link == link and x.start <= second < x.end + LATE_S for x in plant.faults)

    def rebooted(subject, second):
        nodes = (x for x, start, end in plant.reboots if start <= second < end + LATE_S)
        links = set(network.links_of(subject))
        return any(links <= set(network.links_of(node)) for node in nodes)

    wrong = [
        each
        for each in incidents
        if not rebooted(each.link, each.tick) and not rebooted(each.link, each.start)
        if not all(is_faulty(link, each.tick) for link in network.links_of(each.link))
    ]
    told = [
        x for x in news if x.end is None and not (x.kind == "down" and rebooted(x.link, x.start))
    ]
    found = {
        link
        for x in told
        for link in network.links_of(x.link)
        if x.links == 1 and is_faulty(link, x.tick)
    }
    missed = [each for each in plant.faults if each.link not in found]
    false = [(link, second) for link, second in isolations if not is_faulty(link, second)]
    return Counter(
        incidents=len(incidents),
        wrong=len(wrong),
        faults=len(plant.faults),
        missed=len(missed),
        isolations=len(isolations),
        false_isolations=len(false),
        cables=network.links,
    )


def main(seeds=10, days=7):
    total = Counter()
    for seed in range(seeds):
        total += (found := run(seed, days * 86_400))
        print(seed, dict(found), flush=True)
    print(
        f"precision {1 - total['wrong'] / total['incidents']:.3f}, "
        f"recall {1 - total['missed'] / total['faults']:.3f}",
        dict(total),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
