"""Follows series in Prometheus.

A plain query repeats a sample for five minutes under the time of the query, so a dead sensor would
look alive. So the last few seconds are asked for as a range, which gives each sample its own time.
"""

import math
from collections.abc import Sequence

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.formats.metrics.query_reply import reply_metrics
from wattkeep.ingest.sources.pollers.protocol import Poll
from wattkeep.ingest.sources.prometheus.client import PrometheusClient
from wattkeep.model.errors import DeviceError, InputError, RunError
from wattkeep.schema.deployment.pollers import PrometheusConfig

_LOOK_BACK_S = 5
"""Beyond the interval: a sample is dated when its scrape began, and shows once that has ended."""
_SILENT_S = 70
"""Over Prometheus's usual interval of a minute."""


class PrometheusPoller:
    def __init__(self, client: PrometheusClient, config: PrometheusConfig, query: str) -> None:
        self.name = f"{query} in {client.name}"
        self.interval_s, self.timeout_s = config.interval_s, config.timeout_s
        self._client, self._query = client, query
        self._newest_ms: dict[tuple[Sequence[str], ...], int] = {}
        self._empty_polls = math.inf

    async def poll(self) -> Poll:
        is_silent = self._empty_polls * self.interval_s > _SILENT_S
        span_s = _SILENT_S if is_silent else math.ceil(self.interval_s + _LOOK_BACK_S)
        try:
            reply = await self._client.get("query", {"query": f"{self._query}[{span_s}s]"})
            metrics = reply_metrics(reply) if reply["result"] else []
        except (InputError, RunError, ValueError) as error:
            raise DeviceError(str(error)) from None
        except (KeyError, TypeError):
            raise DeviceError("it does not answer as Prometheus does; check the URL") from None
        if is_silent and not metrics:
            raise DeviceError(f"no such series has had a sample in {_SILENT_S} s; check the query")
        self._empty_polls = 0 if metrics else self._empty_polls + 1
        return Poll(self._news(metrics))

    async def close(self) -> None:
        await self._client.close()

    def _news(self, metrics: Sequence[Metric]) -> list[Metric]:
        """They come in order of time. Of a series that is new, only the last sample is news."""
        before = self._newest_ms
        keyed = [((each.name, *each.tags.items()), each.time_ms or 0, each) for each in metrics]
        newest = self._newest_ms = {key: time_ms for key, time_ms, _ in keyed}
        return [each for key, time_ms, each in keyed if time_ms > before.get(key, newest[key] - 1)]
