"""The job in Bytewax: one worker, and no recovery store."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSource
from bytewax.dataflow import Dataflow, Stream
from bytewax.operators import windowing
from bytewax.outputs import DynamicSink, StatelessSinkPartition
from bytewax.testing import run_main

from benchmarks.speed.peers.jobs import FrameJob, LineJob, p70, read_sample
from benchmarks.speed.peers.tally import Tally, serve
from wattkeep.core.power.sensing.minutes import MINUTE_S
from wattkeep.core.power.sensing.window import WINDOW_S

_EPOCH = datetime.fromtimestamp(0, UTC)
_SECOND = timedelta(seconds=1)
_SNAPSHOT_INTERVAL = timedelta(hours=1)
"""Bytewax copies all its state this often, even with nowhere to keep it."""


class _Sink(DynamicSink, StatelessSinkPartition):
    def __init__(self, write: Callable[[Any], None]) -> None:
        self._write = write

    def build(self, *_: object) -> StatelessSinkPartition:
        return self

    def write_batch(self, items: list[Any]) -> None:
        for item in items:
            self._write(item)


def _read(flow: Dataflow, tally: Tally, batch_size: int) -> Stream:
    class Source(KafkaSource):
        def build_part(self, *arguments: Any) -> Any:
            # A whole batch is read before the first message shows, and that must count.
            part = super().build_part(*arguments)
            tally.begin()
            return part

    # With the default of 1 s, a full queue runs dry, and Bytewax polls it all the while.
    config = {"fetch.queue.backoff.ms": "10"}
    feed = tally.feed
    source = Source([feed.address], [feed.topic], add_config=config, batch_size=batch_size)
    return op.input("kafka", flow, source)


def windows(tally: Tally) -> None:
    def parse(message: Any) -> tuple[str, tuple[datetime, float]]:
        sample = read_sample(message.value)
        return message.key.decode(), (datetime.fromtimestamp(sample.tick, UTC), sample.power_w)

    def fold(name: str, windower: windowing.Windower) -> Stream:
        return windowing.fold_window(
            name, samples, clock, windower, list, _add, list.__add__, ordered=False
        ).down

    def write_mean(item: tuple[str, tuple[int, list[float]]]) -> None:
        series, (first, values) = item
        tally.mean(series, first + WINDOW_S - 1, sum(values) / len(values))

    def write_p70(item: tuple[str, tuple[int, list[float]]]) -> None:
        series, (minute, values) = item
        tally.p70(series, minute * MINUTE_S, p70(values))

    flow = Dataflow("windows")
    samples = op.map("parse", _read(flow, tally, batch_size=3000), parse)
    # The system clock stands still, so that only the data closes windows, and no timers are set.
    clock = windowing.EventClock(lambda each: each[0], timedelta(), lambda: _EPOCH, lambda _: None)
    sliding = windowing.SlidingWindower(WINDOW_S * _SECOND, _SECOND, _EPOCH)
    tumbling = windowing.TumblingWindower(MINUTE_S * _SECOND, _EPOCH)
    op.output("means", fold("window", sliding), _Sink(write_mean))
    op.output("p70s", fold("minute", tumbling), _Sink(write_p70))
    run_main(flow, epoch_interval=_SNAPSHOT_INTERVAL)


def _add(values: list[float], sample: tuple[datetime, float]) -> list[float]:
    values.append(sample[1])
    return values


def _each_message(tally: Tally, work: Callable[[bytes], None], batch_size: int) -> None:
    flow = Dataflow("job")
    op.output("work", _read(flow, tally, batch_size), _Sink(lambda message: work(message.value)))
    run_main(flow, epoch_interval=_SNAPSHOT_INTERVAL)


def frames(tally: Tally) -> None:
    _each_message(tally, FrameJob(tally).take, batch_size=1000)


def lines(tally: Tally) -> None:
    _each_message(tally, LineJob(tally).take, batch_size=200)


if __name__ == "__main__":
    serve(windows, frames, lines)
