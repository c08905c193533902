"""What a long-running process tells its monitoring: metrics, and whether it is ready."""

from collections.abc import Callable
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_LATENCY_BUCKETS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 5, 7, 10, 20)


class ServiceMetrics:
    """Every label's values are bounded by the site or the code."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.troubles: dict[str, str] = {}
        """For each part of the process that cannot do its work now, why."""
        ProcessCollector(registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, "wattkeep", registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, "wattkeep", registry=registry)

        self.lag = gauge("lag_records", "Records that wait for a stage or a feed.", "reader")
        self.data_age = gauge(
            "data_age_seconds", "Since the end of the newest tick that was heard.", "reader"
        )
        self.latency = Histogram(
            "command_latency_seconds",
            "From the end of a tick until the brokers hold its cap command.",
            namespace="wattkeep",
            registry=registry,
            buckets=_LATENCY_BUCKETS_S,
        )
        self.records = counter("records", "Records read, replays included.", "reader")
        self.dropped = counter("dropped", "What was not passed on, by reason.", "reason")
        self.orders = counter("orders", "Operators' orders, taken or refused.", "outcome")
        self.waiting = gauge("sink_waiting", "Points or posts that a sink holds.", "reader")
        self.snapshot_time = gauge(
            "snapshot_timestamp_seconds", "When the last snapshot was stored.", "reader"
        )
        self.snapshot_bytes = gauge("snapshot_bytes", "The size of that snapshot.", "reader")
        self.poller_up = gauge("poller_up", "Whether its last poll was answered.", "poller")
        self.takeovers = counter("takeovers", "Stages that were restored from a snapshot.")
        self.outages = counter("outages", "Times that a part lost Kafka and began again.", "part")

    def outage(self, part: str, cause: str) -> None:
        """Count a lost connection, and stay unready until the part says otherwise."""
        self.outages.labels(part).inc()
        self.trouble(part, cause)

    def trouble(self, part: str, cause: str | None) -> None:
        if cause is None:
            self.troubles.pop(part, None)
        else:
            self.troubles[part] = cause

    def follow_age(self, reader: str, age_s: Callable[[], float]) -> None:
        """Worked out at each scrape, so that it grows in a silence."""
        self.data_age.labels(reader).set_function(age_s)

    def forget(self, reader: str) -> None:
        """Drop this reader's gauges, which another process reports now."""
        gauges = self.lag, self.data_age, self.waiting, self.snapshot_time, self.snapshot_bytes
        for each in gauges:
            with suppress(KeyError):
                each.remove(reader)
