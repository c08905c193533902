"""Readers for what collectors save: line protocol, JSON, Prometheus and Redfish."""

from collections.abc import Callable, Iterator

from wattkeep.ingest.batch import Batch, ReadOptions
from wattkeep.ingest.text import Text

METRIC_READERS: dict[str, Callable[[Text, ReadOptions], Iterator[Batch] | None]] = {}
