"""Where one scrape ends and the next begins, in an input that has no timestamps."""

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.mapping.guessing.catalogue import MetricShape
from wattkeep.ingest.mapping.guessing.power_fields import sensor_of
from wattkeep.ingest.mapping.subjects import MIG_TAG


class ScrapeCounter:
    """A scrape has each series once, so a series that comes again starts the next."""

    def __init__(self) -> None:
        self._scrape = 0
        self._seen: set[object] = set()
        self._last_gpu: object = None

    def scrape_of(self, metric: Metric, shape: MetricShape) -> int:
        """Counted from 0."""
        # The text in a flat object may be anything, a reading too.
        labels = tuple(metric.tags.items()) if metric.name else (shape.source, shape.series)
        series = (metric.name, sensor_of(metric), labels, tuple(metric.fields))
        # A GPU's labels change with its job, and a shared GPU has a line for each job in a row.
        gpu = None
        if metric.name and shape.source[1].part.startswith("gpu"):
            gpu = (metric.name, shape.source, metric.tags.get(MIG_TAG), tuple(metric.fields))
        if series in self._seen or (gpu and gpu != self._last_gpu and gpu in self._seen):
            self._scrape += 1
            self._seen.clear()
        self._seen.update((series, gpu))
        self._last_gpu = gpu
        return self._scrape
