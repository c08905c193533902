"""What a metric's tags say it is about: a host, a part of one, a device or a job."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from wattkeep.ingest.formats.metrics.parsing import Metric

MIG_TAG = "GPU_I_ID"
# Not `job`, which Prometheus sets to the name of the scrape.
JOB_TAGS = ("hpc_job", "slurm_job_id", "job_id", "jobid", "job_name", "exported_pod", "pod")
EQUIPMENT_TAGS = ("pdu", "rack", "rpp", "panel", "sb", "msb")

# Telegraf's `host` and Prometheus's `instance` name the collector, so other tags come first.
_HOST_TAGS = ("hostname", "server", "node", "nodename", "machine", "agent_host", "instance", "host")
_DEVICE_TAGS = ("device", "device_id", "device_name", "meter", "outlet", "sensor", "sensor_id")
_LAST_TAGS = ("name", "id", "index", "uuid")
_GPU_TAGS = ("gpu", "gpu_index", "gpu_id")
_PSU_TAGS = ("psu", "psu_id")
BMC_METRICS = ("ipmi", "redfish")
_PART = re.compile(r"(?:(gpu|nvidia)|psu)[-_ ]?(\d+)", re.IGNORECASE)
_EXPORTERS_POD = re.compile(r"(?:dcgm|metrics)-exporter")
_PORT = re.compile(r":\d+$")


class Subject(NamedTuple):
    """What a metric's tags say it is about."""

    machine: str
    """A host, a rack or a meter. Empty if no tag names one."""
    part: str
    """Like `gpu3` or `psu1`, or empty."""
    kind: str
    """The one of `EQUIPMENT_TAGS` that names the machine, or empty."""


def host_of(metric: Metric) -> str | None:
    keys = ("source", "address", *_HOST_TAGS) if metric.name.startswith("redfish") else _HOST_TAGS
    for key in _present(tuple(metric.tags), keys):
        if host := metric.tags[key]:
            return _PORT.sub("", host) if key == "instance" else host
    return None


def job_label(metric: Metric) -> str | None:
    job = first_tag(metric.tags, JOB_TAGS)
    # On an idle GPU, Prometheus fills `pod` with the exporter's own.
    return job if job and not _EXPORTERS_POD.search(job) else None


def subject_of(metric: Metric) -> Subject:
    tags, host = metric.tags, host_of(metric) or ""
    kinds = _present(tuple(tags), EQUIPMENT_TAGS)
    on_gpu = metric.name.startswith(("nvidia", "gpu")) or (not metric.name and "uuid" in tags)
    if gpu := first_tag(tags, (*_GPU_TAGS, "index", "uuid") if on_gpu else _GPU_TAGS):
        return _part_of(host or (tags[kinds[0]] if kinds else ""), "gpu", gpu)
    if metric.name.startswith(BMC_METRICS):
        member = tags.get("member_id", "")
        is_psu = metric.name.endswith("supplies") and member.isdecimal() and len(member) < 10
        return Subject(host, f"psu{int(member) + 1}" if is_psu else "", "")
    psu, device = first_tag(tags, _PSU_TAGS), first_tag(tags, _DEVICE_TAGS)
    # Beside a host, `rack` says where the host stands, unless the metric is named for racks.
    named = [key for key in kinds if key.lower() in metric.name.lower()]
    kind = next(iter(named or (kinds if psu or not (host or device) else ())), "")
    machine = tags[kind] if kind else host
    if psu:
        return _part_of(machine or device, "psu", psu)
    if not machine:
        return Subject(device or first_tag(tags, _LAST_TAGS), "", "")
    if part := _PART.fullmatch(device):
        return _part_of(machine, "gpu" if part[1] else "psu", part[2])
    device = device or tags.get("index", "")
    return Subject(f"{machine}/{device}" if device else machine, "", kind.lower())


def _part_of(machine: str, kind: str, tag: str) -> Subject:
    match = _PART.fullmatch(tag)
    number = match[2] if match else tag
    if not machine and not match and not tag.isdecimal():
        return Subject(tag, "", "")
    return Subject(machine, kind + number if number.isdecimal() else f"{kind}-{number}", "")


def first_tag(tags: Mapping[str, str], wanted: tuple[str, ...]) -> str:
    for key in _present(tuple(tags), wanted):
        if tags[key]:
            return tags[key]
    return ""


@lru_cache(maxsize=8192)
def _present(keys: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[str, ...]:
    """Those of `keys` that are wanted in any letter case, in the order of `wanted`."""
    lowered = {key.lower(): key for key in keys}
    return tuple(lowered[key] for key in wanted if key in lowered)
