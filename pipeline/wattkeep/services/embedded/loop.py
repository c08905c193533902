"""Runs a source through the pipeline into sinks, in one process with no servers."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import cast

from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.commands import Command
from wattkeep.model.messages.frames import Message
from wattkeep.model.messages.results import Result, Table
from wattkeep.services.heap import settled_heap
from wattkeep.services.interfaces import BlockInput, BlockSource, Sink, Source, TickInput

# Sinks deliver from tasks on the same loop, so a run at full speed must let them in.
_YIELD_EVERY_S = 0.005


@dataclass(frozen=True)
class Timing:
    wall_s: float
    pipeline_s: float
    """In the processors alone."""
    simulated_s: int
    """Ticks processed. A jumped gap does not count."""


class RateLimiter:
    """Holds ticks to `speed` times real time. With no speed it only shares the event loop."""

    def __init__(self, speed: float | None) -> None:
        self._tick_s = 1 / speed if speed else 0.0
        self._due = self._yielded = time.monotonic()

    async def wait(self, stop: asyncio.Event | None = None, ticks: int = 1) -> None:
        self._due += self._tick_s * ticks
        now = time.monotonic()
        if stop and self._due > now:
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), self._due - now)
        elif self._due > now or now - self._yielded > _YIELD_EVERY_S:
            await asyncio.sleep(max(0.0, self._due - now))
        else:
            return
        self._yielded = time.monotonic()


async def run_embedded(
    pipeline: Pipeline,
    source: Source | BlockSource,
    sinks: Sequence[Sink],
    speed: float | None = None,
    on_tick: Callable[[int], None] | None = None,
    stop: asyncio.Event | None = None,
) -> Timing:
    """Run until the source ends or `stop` is set. Sinks are closed whatever happens.

    `on_tick` is told each tick. For a source of blocks, it is told how many have been decided.
    """
    began = time.perf_counter()
    pipeline_s, ticks = 0.0, 0
    async with AsyncExitStack() as opened:
        opened.enter_context(settled_heap())
        for sink in sinks:
            await sink.start()
            opened.push_async_callback(sink.close)
        pace = RateLimiter(speed)
        async for given in source.ticks():
            before = time.perf_counter()
            for count, outputs in _step(pipeline, given):
                pipeline_s += time.perf_counter() - before
                _deliver(outputs, source, sinks)
                ticks += count
                if on_tick:
                    on_tick(given.tick if isinstance(given, TickInput) else ticks)
                await pace.wait(stop, count)
                if stop and stop.is_set():
                    break
                before = time.perf_counter()
            if stop and stop.is_set():
                break
        _deliver(pipeline.finish(), source, sinks)
    return Timing(time.perf_counter() - began, pipeline_s, ticks)


def _step(pipeline: Pipeline, given: TickInput | BlockInput) -> Iterator[tuple[int, list[Message]]]:
    """A part at a time: how many ticks it decided, and their outputs."""
    if isinstance(given, TickInput):
        if given.setup:
            pipeline.reload(given.tick, given.setup.site, given.setup.settings)
        yield 1, pipeline.step(given.tick, given.frames, given.orders, given.misses)
        return
    if given.ports:
        yield 0, pipeline.step_ports(given.ports)
    if given.block:
        yield from pipeline.step_block(given.block)


def _deliver(
    outputs: Sequence[Message], source: Source | BlockSource, sinks: Sequence[Sink]
) -> None:
    for output in outputs:
        if isinstance(output, Command):
            source.obey(output)
    results = [cast(Result, output) for output in outputs if isinstance(output, Table)]
    for sink in sinks:
        sink.offer(results)
