"""From a reading's arrival to the actuator's call, in `wattkeep run` on `mixed`, in real time.

    python -m benchmarks.one_process.latency [SECONDS]

Every meter, PSU and GPU is read each second. They are plain objects, with no network between.
The load swings past the ratings, so that caps keep changing. Each tick whose command changes a cap
counts all the readings that it was decided from, up to the *last* call that it causes.
"""

import asyncio
import logging
import sys
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np

from tests.support.one_process import Host, Meter, Plant, one_process
from wattkeep import load_site
from wattkeep.bus.reading import open_tail
from wattkeep.model.messages.commands import CapCommand
from wattkeep.wire.codec import decode

WARM_UP_S, SWING_S = 15, 20
arrivals_s, calls_s = defaultdict(list), []


def arrive(readings):
    now_s = time.time()
    arrivals_s[int(now_s)] += [now_s] * readings


class TimedHost(Host):
    async def set_limit(self, index, limit_w):
        calls_s.append(time.time())
        return await super().set_limit(index, limit_w)


class TimedMeter(Meter):
    async def poll(self):
        arrive(len((poll := await super().poll()).metrics))
        return poll


async def follow(run, commands):
    """A GPU's reading arrives when the agent reports it, which is the time that it carries."""
    topics = run.site.topics
    async with open_tail(run.site.bus, [*topics.commands.tps, *topics.samples["rack"].tps]) as tail:
        async for record in tail:
            if record.tp.topic != topics.commands.name:
                read_s = int(record.value.rpartition(b" ")[2]) / 1e9
                arrivals_s[int(read_s)] += [read_s] * (record.value.count(b"\n") + 1)
            elif isinstance(command := decode(record.value), CapCommand):
                commands.append((record.time_ms / 1000, command.tick))


async def measure(folder, seconds):
    plant, commands = Plant(site := load_site("mixed"), TimedHost, TimedMeter), []
    plant.demand(0.5)
    async with one_process(folder, site, plant) as run:
        await asyncio.sleep(WARM_UP_S)
        follower, began_s = asyncio.create_task(follow(run, commands)), time.process_time()
        for swing in range(seconds // SWING_S):
            plant.demand(0.5 if swing % 2 else 1.0)
            await asyncio.sleep(SWING_S)
        follower.cancel()
        cores, called_s = (time.process_time() - began_s) / seconds, np.array(calls_s)
    waits_s, after_s = [], []
    for (sent_s, tick), (next_s, _) in pairwise(commands[1:]):
        if len(own_s := called_s[(called_s >= sent_s) & (called_s < next_s)]):
            waits_s += [own_s.max() - each for each in arrivals_s[tick]]
            after_s.append(own_s.max() - tick - 1)
    print(f"{len(after_s)} ticks changed caps, with {len(called_s):,} calls; {cores:.2f} of a core")
    print("| from | median | p99 | longest |\n|---|---|---|---|")
    for name, each_s in (("a reading's arrival", waits_s), ("the end of its second", after_s)):
        print(
            f"| {name} | {' | '.join(f'{x:.2f} s' for x in np.percentile(each_s, [50, 99, 100]))} |"
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 300))
