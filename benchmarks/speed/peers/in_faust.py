"""The job in plain Faust, on uvloop, with its tables in memory and no web server."""

import asyncio
from collections.abc import Callable
from uuid import uuid4

import faust
import uvloop

from benchmarks.speed.peers.jobs import FrameJob, LineJob, p70, read_sample
from benchmarks.speed.peers.tally import Tally, serve
from wattkeep.core.power.sensing.minutes import MINUTE_S
from wattkeep.core.power.sensing.window import WINDOW_S


def _run(tally: Tally, add_agent: Callable[[faust.App, faust.TopicT], None]) -> None:
    async def main() -> None:
        app = faust.App(
            uuid4().hex,
            broker=f"kafka://{tally.feed.address}",
            broker_check_crcs=False,
            broker_max_poll_records=500,
            consumer_auto_offset_reset="earliest",
            datadir=tally.folder,
            key_serializer="raw",
            value_serializer="raw",
            loop=asyncio.get_running_loop(),
            producer_linger=0.1,
            producer_max_batch_size=500_000,
            store="memory://",
            table_standby_replicas=0,
            topic_disable_leader=True,
            topic_partitions=1,
            web_enabled=False,
        )
        add_agent(app, app.topic(tally.feed.topic))
        await app.start()
        await app.wait_until_stopped()

    uvloop.run(main())


def windows(tally: Tally) -> None:
    def add_agent(app: faust.App, topic: faust.TopicT) -> None:
        # Windows expire by the wall clock, which is wrong for a backlog. These never do.
        sums = app.Table("sums", default=lambda: (0.0, 0)).hopping(WINDOW_S, 1)
        minutes = app.Table("minutes", default=list).tumbling(MINUTE_S)
        tick = 0
        sums, minutes = (each.relative_to(lambda _: tick) for each in (sums, minutes))

        @app.agent(topic)
        async def work(stream: faust.StreamT) -> None:
            nonlocal tick
            async for key, value in stream.items():
                tally.begin()
                series, sample = key.decode(), read_sample(value)
                tick = sample.tick
                sums[series].apply(_add, sample.power_w)
                minutes[series] += [sample.power_w]
                if tick % MINUTE_S == 0 and tick > tally.feed.start:
                    closed = minutes.table.window.current(tick - 1)
                    tally.p70(series, tick - 1, p70(minutes[series][closed]))
                total_w, count = sums[series][sums.table.window.earliest(tick)]
                tally.mean(series, tick, total_w / count)

    _run(tally, add_agent)


def _add(held: tuple[float, int], power_w: float) -> tuple[float, int]:
    return held[0] + power_w, held[1] + 1


def _each_message(tally: Tally, take: Callable[[bytes], None]) -> None:
    def add_agent(app: faust.App, topic: faust.TopicT) -> None:
        @app.agent(topic)
        async def work(stream: faust.StreamT) -> None:
            async for message in stream:
                take(message)

    _run(tally, add_agent)


def frames(tally: Tally) -> None:
    _each_message(tally, FrameJob(tally).take)


def lines(tally: Tally) -> None:
    _each_message(tally, LineJob(tally).take)


if __name__ == "__main__":
    serve(windows, frames, lines)
