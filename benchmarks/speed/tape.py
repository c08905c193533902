"""A simulated site's frames, made beforehand, to be sent to Kafka as live ones."""

import struct
from collections.abc import Iterator
from pathlib import Path

import msgspec

from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.commands import Command
from wattkeep.model.messages.frames import Origin
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings
from wattkeep.wire.chunks import encode_chunks
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.scenario import load_scenario

Second = list[tuple[TopicPartition, bytes]]
_SECOND = msgspec.msgpack.Decoder(Second)


def _tick_field(tick: int) -> bytes:
    return b"\xa4tick\xce" + struct.pack(">I", tick)


class Tape:
    """`demo` in a closed loop with an embedded pipeline, so its hosts obey their caps."""

    def __init__(self, folder: Path, site: Site, topics: Topics, seconds: int) -> None:
        trial = Trial(site, load_scenario("demo"), Settings())
        simulator, pipeline = trial.simulator(), Pipeline(trial.site, trial.settings)
        self._paths: dict[int, Path] = {}
        for _, given in zip(range(seconds), simulator, strict=False):
            for output in pipeline.step(given.tick, given.frames, given.orders):
                if isinstance(output, Command):
                    simulator.obey(output)
            live = [msgspec.structs.replace(frame, origin=Origin.LIVE) for frame in given.frames]
            second = [(topics.route(each), part) for each in live for part in encode_chunks(each)]
            self._paths[given.tick] = path = folder / f"{given.tick}.tape"
            path.write_bytes(msgspec.msgpack.encode(second))

    def play(self, first: int) -> Iterator[tuple[int, Second]]:
        """Dated from `first`. Only the tick's bytes change, to leave the cores to the workers."""
        for tick, (made, path) in enumerate(self._paths.items(), first):
            old, new = _tick_field(made), _tick_field(tick)
            second = _SECOND.decode(path.read_bytes())
            yield tick, [(tp, payload.replace(old, new, 1)) for tp, payload in second]
