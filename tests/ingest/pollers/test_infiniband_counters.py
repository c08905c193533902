"""From the answers of InfiniBand's tools, and of several collectors, to downs that count once."""

import asyncio
from pathlib import Path

import numpy as np

from tests.support.cabled import cabling_of
from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.framing.ports import Ports
from wattkeep.ingest.mapping.channels import Channels, Rows
from wattkeep.ingest.mapping.mapper import Mapper
from wattkeep.ingest.sources.pollers import infiniband
from wattkeep.model.fabric.cabled_network import cabled_network
from wattkeep.model.messages.frames import Origin
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.deployment.ports import InfinibandConfig

SITE = Site("x", build_tree([]), networks=(cabled_network("fabric", cabling_of(4, 2), {}),))
LINK = '0xa00 "leaf0"   3   11[  ] ==( 4X 25.78 Gbps Active/  LinkUp)==>  0x1 4 1[  ] "spine0" ( )'
LISTED = 'Errors for 0xa00 "leaf0"\n   GUID 0xa00 port 11: [LinkDownedCounter == 7]\n'
SUMMARY = "\n## Summary: 6 nodes checked, 1 bad nodes found\n"
CLEARED = "# Port counters: Lid 3 port 11 (CapMask: 0x1300)\nLinkDownedCounter:...............0\n"


def test_one_drop_that_two_collectors_count_is_one():
    channels = Channels(SITE)
    mapper, ports = Mapper(SITE, channels, GatewayConfig()), Ports(SITE, channels, Origin.LIVE)
    told = {}
    for tick in range(1, 80):
        count, metrics = float((tick > 30) + (tick > 60)), []
        if tick % 5 == 2:
            tags = {"host": "gpu0", "port": "mlx5_0/1"}
            metrics.append(Metric("host_port", tags, {"link_downed": count}, None))
        if tick % 10 == 5:
            tags = {"port": "gpu0/mlx5_0/1"}
            metrics.append(Metric("nic_port", tags, {"LinkDownedCounter": count}, None))
        read = [route.channel for each in metrics for route in mapper.series(each).routes]
        rows = Rows(np.full(len(read), tick * 1000), np.array(read, int), np.full(len(read), count))
        if counts := ports.frames(tick, rows)[0].counts:
            told[tick] = counts.rise.tolist()

    assert told == {32: [1], 62: [1]}


def test_a_counter_that_is_no_longer_listed_is_zero_only_if_its_port_says_so(monkeypatch):
    answers = {"iblinkinfo": LINK}

    async def run_tool(command, *_):
        return 0, answers[command[0]], ""

    monkeypatch.setattr(infiniband, "run_tool", run_tool)
    poller, read = infiniband.InfinibandPoller(InfinibandConfig(), SITE, Path()), []
    for listed, asked in [(LISTED, ""), ("", ""), ("", ""), (LISTED, ""), ("", CLEARED), ("", "")]:
        answers |= {"ibqueryerrors": listed + SUMMARY, "perfquery": asked}
        read.append(asyncio.run(poller.poll()).metrics[0].fields.get("LinkDownedCounter"))

    assert read == [7, None, None, 7, 0, 0]
