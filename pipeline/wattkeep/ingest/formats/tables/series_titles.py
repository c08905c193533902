"""Columns that are titled as Prometheus names a series, as in what Grafana exports."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from wattkeep.ingest.formats.batch import Label, Labels
from wattkeep.ingest.formats.metrics.parsing import parse_sample
from wattkeep.ingest.mapping.guessing.device_names import labels_of
from wattkeep.ingest.mapping.guessing.power_fields import locate, power_fields
from wattkeep.ingest.mapping.subjects import subject_of


class SeriesTitle(NamedTuple):
    metric: str
    machine: str
    labels: Labels
    """Its device is the first."""
    preference: tuple[int, int] | None
    """Lower is better. None if the metric is not known to be power."""


def series_title(title: str, file_label: str) -> SeriesTitle | None:
    """None unless it is like `name{host="n1"}`. With no name, it is taken for power."""
    with suppress(ValueError):
        if title.endswith("}"):
            metric = parse_sample(f"{'power' * title.startswith('{')}{title} 0")
            subject = subject_of(metric)
            subject = subject._replace(machine=subject.machine or file_label)
            device, preference = "/".join(filter(None, subject[:2])), None
            for field in power_fields(metric):
                if not field.meaning.is_energy:
                    device, meaning = locate(subject, field.meaning)
                    preference = meaning.level, meaning.rank
            labels = labels_of(metric, device) or (Label("", device),)
            return SeriesTitle(metric.name, subject.machine, labels, preference)
    return None


def power_series(titles: Sequence[SeriesTitle | None]) -> list[int]:
    """The positions of each machine's best metric of power, as they would be chosen in a scrape."""
    offered = [
        (each.preference, each.metric, i, each.machine)
        for i, each in enumerate(titles)
        if each and each.preference
    ]
    best = {machine: metric for _, metric, _, machine in sorted(offered, reverse=True)}
    return [i for _, metric, i, machine in offered if best[machine] == metric]
