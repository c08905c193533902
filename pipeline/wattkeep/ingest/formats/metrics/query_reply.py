"""Replies of Prometheus's query API as metrics."""

from collections.abc import Mapping
from typing import Any

from wattkeep.ingest.formats.metrics.parsing import Metric, as_text
from wattkeep.ingest.formats.unix_time import parse_time

UNNAMED = "power"
"""The name given to the result of a calculation, such as `sum by (host) (...)`."""
UNNAMED_NOTE = "The query's result has no name, so it was taken for watts; see --unit."


def is_query_reply(document: Mapping[str, Any]) -> bool:
    data = document.get("data")
    marked = "errorType" in document or (isinstance(data, dict) and "resultType" in data)
    return marked or "resultType" in document


def reply_metrics(reply: Mapping[str, Any]) -> list[Metric]:
    """The samples of a vector or a matrix, in time order. Raises ValueError."""
    if "errorType" in reply:
        raise ValueError(f"the query failed with {as_text(reply.get('error'))[:200]!r}")
    data = reply if "resultType" in reply else reply["data"]
    kind, result = data["resultType"], data.get("result")
    if kind not in ("vector", "matrix") or not isinstance(result, list):
        raise ValueError(f"the reply holds a {as_text(kind)[:40]!r}, not a vector or a matrix")
    if not result:
        raise ValueError("the query matched no series")
    metrics = []
    for series in result:
        try:
            tags = {key: as_text(value) for key, value in series["metric"].items()}
            name = tags.pop("__name__", UNNAMED)
            for stamp, value in series["values"] if kind == "matrix" else [series["value"]]:
                metrics.append(Metric(name, tags, {"value": float(value)}, parse_time(stamp)))
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            raise ValueError("a series of the reply lacks its labels, times or values") from None
    return sorted(metrics, key=lambda metric: metric.time_ms or 0)
