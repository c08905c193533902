"""What no server of ours can show: floors, and the order of writes to slow hardware."""

import asyncio
import time
from dataclasses import replace
from itertools import pairwise

import pytest
from line_protocol_parser import parse_line

from tests.servers.programs import wait_for
from tests.support.agents import FALLBACK_W, command, saved_site, seats, state
from tests.support.virtual_clock import run_on_virtual_clock
from wattkeep.agent.host_controller import HostController
from wattkeep.agent.locks import GpuLocks
from wattkeep.agent.scope import Host
from wattkeep.agent.summary import Summary
from wattkeep.agent.targets import Targets
from wattkeep.agent.telemetry import gpu_line, problem_line
from wattkeep.schema.settings import Settings

HOST = Host("gpu01", "r1", 1)


async def until(condition):
    return await asyncio.to_thread(wait_for, condition, "the driver", 30)


class Hardware:
    """Has one GPU more than the site knows of."""

    def __init__(self):
        self.gpus = [state(700, index, floor_w=0) for index in range(2)]
        self.writes = []
        self.free = asyncio.Event()
        self.free.set()

    async def read(self, indexes=None):
        return [self.gpus[index] for index in indexes or range(2)]

    async def set_limit(self, index, limit_w):
        return await self._set(index, "limit_w", limit_w)

    async def set_floor(self, index, floor_w):
        return await self._set(index, "floor_w", floor_w)

    async def _set(self, index, name, amount_w):
        self.writes.append((index, name, amount_w))
        await self.free.wait()
        self.gpus[index] = replace(self.gpus[index], **{name: amount_w})
        return ()


class Bench:
    def __init__(self, folder):
        self.hardware, self.locks, self.tick = Hardware(), GpuLocks(folder / "locks"), 0
        self.lines = []
        self.targets = Targets(saved_site(folder), [HOST], Settings(), time.monotonic())
        self.targets.assign(seats(0, {"a": ()}), 600, time.monotonic())
        self.driver = HostController(
            self.hardware, HOST, self.targets, self.locks, self.lines.extend, Summary()
        )

    def order(self, cap_w, floor_w=0):
        self.tick += 1
        self.targets.obey(command(self.tick, {"a": cap_w}, floor_w), 600, time.monotonic())
        self.driver.nudge()

    async def writes(self, count):
        await until(lambda: len(self.hardware.writes) >= count)
        return [(name, amount_w) for _, name, amount_w in self.hardware.writes]


@pytest.fixture
async def bench(tmp_path):
    bench = Bench(tmp_path)
    # No reading is due within a test, so a command itself must wake the driver.
    task = asyncio.create_task(bench.driver.run(600))
    yield bench
    task.cancel()
    bench.locks.close()


async def test_slow_hardware_gets_the_newest_cap_and_none_of_those_between(bench):
    bench.hardware.free.clear()
    bench.order(600)
    await bench.writes(1)
    for cap_w in (550, 500, 450):
        bench.order(cap_w)
    bench.hardware.free.set()

    assert await bench.writes(2) == [("limit_w", 600), ("limit_w", 450)]


def test_commands_do_not_change_the_pace_of_telemetry(tmp_path):
    async def commanded_each_second(bench):
        task = asyncio.create_task(bench.driver.run(1))
        for cap_w in range(600, 500, -10):
            await asyncio.sleep(1)
            bench.order(cap_w)
        task.cancel()
        bench.locks.close()

    run_on_virtual_clock(commanded_each_second(bench := Bench(tmp_path)))
    times_ms = [round(parse_line(line)["time"] / 1e6) for line in bench.lines[1:]]

    assert len(bench.hardware.writes) >= 9
    assert {later - earlier for earlier, later in pairwise(times_ms)} == {1000}


async def test_a_floor_falls_before_its_limit_and_is_cleared_at_the_end(bench):
    bench.order(680, 600)
    await bench.writes(2)
    await bench.driver.fall_back()

    assert await bench.writes(4) == [
        ("limit_w", 680),
        ("floor_w", 600),
        ("floor_w", 0),
        ("limit_w", FALLBACK_W),
    ]
    assert bench.driver.unsafe() == []


async def test_a_gpu_with_a_raise_under_way_does_not_count_as_safe(bench):
    bench.order(400)
    await until(lambda: bench.driver.unsafe() == [])
    bench.hardware.free.clear()
    bench.order(700)
    await bench.writes(2)

    assert bench.driver.unsafe() == [0]


async def test_a_gpu_that_the_site_does_not_list_is_named_and_never_written(bench, caplog):
    await bench.driver.fall_back()

    assert bench.hardware.writes == [(0, "limit_w", FALLBACK_W)]
    records = caplog.get_records("setup") + caplog.records
    assert any("GPU 1 is not watched" in record.getMessage() for record in records)


async def test_a_gpu_that_another_agent_holds_is_reported_and_not_written(tmp_path):
    bench, other = Bench(tmp_path), GpuLocks(tmp_path / "locks")
    other.hold("GPU-0")
    task = asyncio.create_task(bench.driver.run(600))
    bench.order(400)
    problems = await until(lambda: bench.driver.gpus[0].problems(bench.driver.target(0), True, 0))
    task.cancel()
    other.close()

    assert "another wattkeep agent" in problems["write-failed"]
    assert bench.hardware.writes == []


def test_telemetry_keeps_names_as_text_and_leaves_out_what_is_unknown():
    reading = parse_line(gpu_line("a,b c=d", state(500, enforced_w=450, throttle=4), 7))
    problem = parse_line(problem_line("a", 0, "drift", 'said "no"\nx=1 \\', 7))

    assert reading["tags"] == {"host": "a,b c=d", "gpu": "0"}
    assert reading["fields"] == {"power_w": 300, "power_limit_w": 450, "throttle": 4}
    assert problem["fields"] == {"detail": 'said "no" x=1 \\'}
