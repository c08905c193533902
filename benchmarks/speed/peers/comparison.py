"""The three comparisons: the peers' own windows, the same frames, and Telegraf's lines."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.figures import Figure, Series
from benchmarks.speed.peers import feeds
from benchmarks.speed.peers.answers import by_pandas, by_wattkeep
from benchmarks.speed.peers.entries import Entry, race, run
from benchmarks.speed.peers.environment import python_with_peers
from tests.servers.kafka import kafka_broker

_PEERS = {"Bytewax": "in_bytewax", "Quix Streams": "in_quix", "Faust": "in_faust"}
_OURS = "in_wattkeep"
_LINE_SITE = "hall"


@dataclass(frozen=True)
class Size:
    """A slower engine gets fewer series, so that each run takes a few seconds."""

    rounds: int
    minutes: int
    window_series: Sequence[int]
    """For each peer."""
    line_strides: Sequence[int]


_FULL = Size(rounds=3, minutes=4, window_series=(200, 60, 15), line_strides=(1, 5, 25))
_QUICK = Size(rounds=1, minutes=1, window_series=(200, 60, 15), line_strides=(4, 10, 50))


def compare(quick: bool) -> Iterator[Figure]:
    size, python = _QUICK if quick else _FULL, python_with_peers()
    with tempfile.TemporaryDirectory() as folder, kafka_broker(Path(folder)) as address:
        yield from _against_frames(python, address, size)
        yield from _on_lines(python, address, size)


def _against_frames(python: Path, address: str, size: Size) -> Iterator[Figure]:
    feed, samples = feeds.frames(address, "150mw", size.minutes)
    expected = {"pandas": by_pandas(samples.power_w, samples.covered_s)}
    ours = Entry("wattkeep, on frames", _OURS, "frames", feed, dict(expected))
    expected["wattkeep"], _ = run(python, ours)

    def on_frames(name: str, module: str, way: str = "frames") -> Entry:
        return Entry(name, module, way, feed, expected)

    with_numpy = [on_frames(f"{peer}, on frames", module) for peer, module in _PEERS.items()]
    with_windows = []
    for (peer, module), count in zip(_PEERS.items(), size.window_series, strict=True):
        series = feeds.unbroken_series(feed, samples)[:count]
        own = feeds.json_samples(feed, samples, series)
        theirs = {whose: answers.of(series) for whose, answers in expected.items()}
        with_windows.append(Entry(f"{peer}, its own windows", module, "windows", own, theirs))
    baselines = [
        on_frames("bare aiokafka, on frames", _OURS, "frames_without_faust"),
        on_frames("no Kafka: decoding and numpy alone", _OURS, "frames_from_memory"),
        Entry("wattkeep's whole domain stage, on frames", _OURS, "stage", feed),
    ]
    rates = race(python, [*with_windows, ours, *with_numpy, *baselines], size.rounds)
    yield from map(Figure, rates.values())
    yield Figure(over_fastest(ours, with_windows, rates), at_least=100)
    yield Figure(over_fastest(ours, with_numpy, rates), at_least=1)


def _on_lines(python: Path, address: str, size: Size) -> Iterator[Figure]:
    peers = []
    for (peer, module), stride in zip(_PEERS.items(), size.line_strides, strict=True):
        feed, samples = feeds.lines(address, _LINE_SITE, stride, min(size.minutes, 2))
        expected = {
            "pandas": by_pandas(samples.power_w, samples.covered_s),
            "wattkeep": by_wattkeep(samples.power_w, samples.covered_s),
        }
        peers.append(Entry(f"{peer}, hand-kept state on lines", module, "lines", feed, expected))
    bare = Entry("bare aiokafka, counting lines", _OURS, "count", peers[0].feed)
    rates = race(python, [bare, *peers], size.rounds)
    yield from map(Figure, rates.values())
    for peer in peers:
        yield Figure(rates[bare].over(rates[peer], f"{peer.name}: cost ÷ counting's"))


def over_fastest(ours: Entry, peers: Sequence[Entry], rates: Mapping[Entry, Series]) -> Series:
    fastest = max((rates[peer] for peer in peers), key=lambda each: each.median)
    return rates[ours].over(fastest, f"{ours.name} ÷ the fastest peer ({fastest.name})")
