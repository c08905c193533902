"""Takeovers and races between whole services, with no broker and no real clock."""

import asyncio
import random
import time
from itertools import groupby, pairwise
from operator import attrgetter

import pytest

from tests.support import agents
from tests.support.keys import Pair, trusting
from tests.support.memory_deployment import MemoryDeployment
from tests.support.messages import plain
from tests.support.virtual_clock import START_S, run_on_virtual_clock
from wattkeep.agent.actuators.protocol import GpuState
from wattkeep.agent.service import Agent
from wattkeep.bus.topics import STAGES
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.commands import CapCommand, Curtail
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import CapChange, Table
from wattkeep.model.messages.tables import rows
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.control.client import ControlClient
from wattkeep.services.gateway.intake import GatewayIntake
from wattkeep.services.gateway.service import Gateway
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.source_publisher import SourcePublisher
from wattkeep.services.worker import stage_host
from wattkeep.services.worker.recovery import newest_stored
from wattkeep_generators.scenario import load_scenario
from wattkeep_generators.simulator import Simulator

HALL = SiteConfig(load_site("hall"), Settings())
LEASE_S = HALL.settings.lease.lease_s


async def surge(deployment, harm, duration_s=150):
    """A closed loop on two workers, while `harm` runs."""
    workers = deployment.add_worker(), deployment.add_worker()
    await asyncio.sleep(1)
    source = Simulator(HALL.site, load_scenario("surge"), HALL.settings, 0, START_S, duration_s)
    publisher = SourcePublisher(deployment.bus, deployment.topics, source, Origin.SIMULATED)
    await asyncio.gather(publisher.run(1, lambda _: None), harm(*workers))
    await asyncio.sleep(1.5)
    await deployment.close()
    assert source.score()["breaker_trips"] == 0


async def uninterrupted(deployment):
    """What one pipeline makes of the frames that the workers were given."""
    topics, tick_of = deployment.topics, attrgetter("tick")
    frames = [*await deployment.messages(topics.power), *await deployment.messages(topics.nic)]
    pipeline, ticks = (
        Pipeline(HALL.site, HALL.settings),
        groupby(sorted(frames, key=tick_of), tick_of),
    )
    return [output for tick, own in ticks for output in pipeline.step(tick, list(own))]


async def assert_as_if_nothing_happened(deployment):
    expected = await uninterrupted(deployment)
    commands = {each.tick: plain(each) for each in expected if isinstance(each, CapCommand)}
    timed = await deployment.timed(deployment.topics.commands)
    sent = [(at_s, each) for at_s, each in timed if isinstance(each, CapCommand)]
    results = [each for each in expected if isinstance(each, Table)]

    assert any(isinstance(each, CapChange) for each in results)
    assert all(plain(each) == commands[each.tick] for _, each in sent)
    assert sent[-1][1].tick == max(commands)
    assert max(later[0] - earlier[0] for earlier, later in pairwise(sent)) < LEASE_S / 2
    assert deployment.delivered == {(type(x).__name__, row) for x in results for row in rows(x)}
    assert await deployment.messages(deployment.topics.dead_letters) == []


@pytest.mark.parametrize("seed", range(4))
def test_kills_stops_joins_and_rewinds_in_any_order_change_no_decision_and_lose_no_result(
    seed, monkeypatch
):
    # With every other seed, all history waits for the lull, as a large site's does.
    monkeypatch.setattr(stage_host, "_BURST_TABLES", 1 if seed % 2 else 100)
    # No deadline may cut a tick short, or one pipeline would not decide alike.
    deployment, rng = MemoryDeployment(HALL, grace_s=60, snapshot_s=7), random.Random(seed)

    async def harm(*_):
        while time.time() < START_S + 125:
            await asyncio.sleep(rng.uniform(0.1, 12))
            if rng.random() < 0.3:
                deployment.bus.committed[STAGES].clear()
            if len(deployment.workers) > 1 and rng.random() < 0.8:
                end = rng.choice([deployment.kill, deployment.kill, deployment.stop])
                await end(rng.choice(list(deployment.workers)))
            else:
                deployment.add_worker()

    async def run():
        await surge(deployment, harm)
        await assert_as_if_nothing_happened(deployment)

    run_on_virtual_clock(run())


def test_a_worker_whose_writes_land_after_its_successors_undoes_nothing():
    deployment = MemoryDeployment(HALL, grace_s=60)

    async def harm(first, second):
        await asyncio.sleep(70.5)
        members, connection = deployment.bus.members[STAGES], deployment.workers[first]
        connection.up.clear()
        await asyncio.sleep(3)
        # The group gives it up, while a report of its own is still on the way.
        given_up = members.pop(0)
        deployment.bus.announce_change()
        await asyncio.sleep(10)
        members.append(given_up)
        connection.up.set()

    async def run():
        await surge(deployment, harm)
        ticks = [each.tick for each in await deployment.messages(deployment.topics.site_log)]
        assert any(later < earlier - 10 for earlier, later in pairwise(ticks))
        await assert_as_if_nothing_happened(deployment)

    run_on_virtual_clock(run())


def test_no_stage_is_stored_before_its_first_record_and_then_from_that_record():
    deployment = MemoryDeployment(HALL)
    topics, power = deployment.topics, deployment.topics.power.tps[0]

    async def run():
        worker = deployment.add_worker()
        await asyncio.sleep(60)
        async with deployment.bus.log() as log:
            assert [await newest_stored(log, topics, tp) for tp in topics.stages] == [None] * len(
                topics.stages
            )
            source = Simulator(HALL.site, load_scenario("surge"), HALL.settings, 0, START_S, 3)
            await SourcePublisher(deployment.bus, topics, source, Origin.SIMULATED).run(
                1, lambda _: None
            )
            await deployment.kill(worker)
            stored = await newest_stored(log, topics, power)
        assert (stored.next_offset, stored.newest) == (0, None)

    run_on_virtual_clock(run())


class Gpus:
    """Four GPUs that draw whatever their limit allows."""

    def __init__(self, host):
        self.host, self.limits_w = host, [700] * 4

    async def read(self, indexes=None):
        return [
            GpuState(i, f"{self.host}-{i}", limit_w, limit_w, limit_w, 200, 700)
            for i, limit_w in enumerate(self.limits_w)
            if indexes is None or i in indexes
        ]

    async def set_limit(self, index, limit_w):
        self.limits_w[index] = limit_w
        return []

    async def close(self): ...


def test_a_curtailment_reaches_gpus_and_outlives_its_worker_and_its_gateway(tmp_path):
    config, pair = SiteConfig(agents.saved_site(tmp_path), Settings()), Pair()
    deployment, hosts = MemoryDeployment(config), [Gpus(host) for host in agents.HOSTS]
    bus, keys = deployment.bus, trusting(pair)
    (tmp_path / "deployment.yaml").write_text("agent: {lock_folder: locks}")
    file = load_deployment(tmp_path / "deployment.yaml")
    agent = Agent(bus, file, config.site, config.settings, hosts, agents.HOSTS, keys)

    def gateway():
        intake = GatewayIntake(config, GatewayConfig())
        service = Gateway(bus, GatewayConfig(), intake, keys, ServiceMetrics())
        return asyncio.create_task(service.run(None))

    def power_w():
        return 2000 + sum(sum(host.limits_w) for host in hosts)

    async def run():
        worker, first, enforcing = deployment.add_worker(keys, pair.signer), gateway(), agent.run()
        enforcing = asyncio.create_task(enforcing)
        await asyncio.sleep(60)
        assert 20_000 < power_w() <= 24_000

        client = ControlClient(bus, config, pair.signer, 5)
        now, _ = await client.present()
        answer = await client.send([Curtail(now, 16_000, now, now + 999, 500)], "")
        assert answer["ok"]
        await asyncio.sleep(60)
        assert 14_000 < power_w() <= 16_000

        first.cancel()
        await deployment.kill(worker)
        second = gateway()
        deployment.add_worker(keys, pair.signer)
        for _ in range(90):
            await asyncio.sleep(1)
            assert power_w() <= 16_000
        assert power_w() > 14_000
        for task in second, enforcing:
            task.cancel()
        await deployment.close()

    run_on_virtual_clock(run())
