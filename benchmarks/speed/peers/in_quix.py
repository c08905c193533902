"""The job in Quix Streams, with no changelog topics."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

from quixstreams import Application
from quixstreams.dataframe.windows import Collect, Mean
from quixstreams.state.rocksdb import RocksDBOptions

from benchmarks.speed.peers.jobs import FrameJob, LineJob, p70
from benchmarks.speed.peers.tally import Tally, serve
from wattkeep.core.power.sensing.minutes import MINUTE_S
from wattkeep.core.power.sensing.window import WINDOW_S


def _new_app(tally: Tally) -> Application:
    return Application(
        broker_address=tally.feed.address,
        consumer_group=uuid4().hex,
        auto_offset_reset="earliest",
        auto_create_topics=False,
        use_changelog_topics=False,
        state_dir=tally.folder / "state",
        rocksdb_options=RocksDBOptions(use_fsync=False),
        broker_availability_timeout=0,
        loglevel="WARNING",
    )


def windows(tally: Tally) -> None:
    def time_ms(sample: dict[str, Any], *_: object) -> int:
        tally.begin()
        return sample["tick"] * 1000

    def write_mean(window: dict[str, Any], series: str, *_: object) -> None:
        tally.mean(series, window["end"] // 1000 - 1, window["mean_w"])

    def write_p70(window: dict[str, Any], series: str, *_: object) -> None:
        tally.p70(series, window["start"] // 1000, p70(window["values"]))

    app = _new_app(tally)
    topic = app.topic(tally.feed.topic, key_deserializer="str", timestamp_extractor=time_ms)
    samples = app.dataframe(topic).apply(lambda sample: sample["power_w"])
    means = samples.hopping_window(WINDOW_S * 1000, 1000).agg(mean_w=Mean()).final()
    means.update(write_mean, metadata=True)
    minutes = samples.tumbling_window(MINUTE_S * 1000).agg(values=Collect()).final()
    minutes.update(write_p70, metadata=True)
    app.run()


def _each_message(tally: Tally, work: Callable[[bytes], None]) -> None:
    app = _new_app(tally)
    app.dataframe(app.topic(tally.feed.topic, value_deserializer="bytes")).update(work)
    app.run()


def frames(tally: Tally) -> None:
    _each_message(tally, FrameJob(tally).take)


def lines(tally: Tally) -> None:
    _each_message(tally, LineJob(tally).take)


if __name__ == "__main__":
    serve(windows, frames, lines)
