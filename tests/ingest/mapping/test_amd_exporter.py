"""Pages in the form of AMD's Device Metrics Exporter, live and saved. They are made up."""

import numpy as np
import pytest

from tests.ingest.traces import save
from tests.support.gateways import T0
from tests.support.halls import site_of
from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.mapping.subjects import job_label
from wattkeep.ingest.sources.files.trace import read_trace
from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings import Settings

SITE = site_of("""
version: 2
name: lab
platform: mi300x
devices:
  - {name: main, level: msb, rating: 20kW, meter: false}
  - {name: n1, level: host, parent: main, gpus: 4, load: 1kW}
""")
DRAWS_W = 310, 420, 530, 640
PACKAGE, AVERAGE, USAGE = "gpu_package_power", "gpu_average_package_power", "gpu_power_usage"


def page(true, zero=(), prefix="", partitions=1):
    """The metrics in `true` give each GPU's draw."""
    others = {"gpu_ubb_power": 4000, "gpu_gfx_activity": 97, **dict.fromkeys(zero, 0)}
    others["gpu_violation_gfx_clock_below_host_limit_power_percentage"] = 3
    lines = []
    for name in (*others, *true):
        for number in range(len(DRAWS_W) * partitions):
            gpu, partition = divmod(number, partitions)
            labels = f'gpu_id="{number}",gpu_partition_id="{partition}",hostname="n1",pod=""'
            value = 0 if partition else others.get(name, DRAWS_W[gpu])
            lines.append(f"{prefix}{name}{{{labels}}} {value} {T0 * 1000}\n")
    return "".join(lines).encode()


PAGES = {
    "MI300": page([PACKAGE, USAGE]),
    "a prefix": page([PACKAGE, USAGE], prefix="amd_"),
    "partitions": page([PACKAGE, USAGE], partitions=8),
    "MI200, with zeros": page([AVERAGE, USAGE], zero=[PACKAGE]),
    "a guest, with zeros": page([PACKAGE], zero=[AVERAGE, USAGE]),
    "only the usage": page([USAGE], zero=[PACKAGE, AVERAGE]),
}


def scraped(content):
    intake = Intake(SITE, GatewayConfig(), Settings().sensors)
    assert intake.take(content, Origin.LIVE, T0 * 1000, T0, "n1:5000") == []
    assert intake.mapper.unlisted == {}
    return [frame for (frame,) in intake.seal(T0 + 3)]


@pytest.mark.parametrize("name", PAGES)
def test_each_gpu_counts_once_live_and_from_a_file(name, tmp_path):
    path = save(tmp_path, PAGES[name])
    with read_trace(path, site=SITE) as placed, read_trace(path) as bare:
        (frame, *_) = next(frames for _, frames in placed.frames())
        gpus = bare.site.gpus

    assert scraped(PAGES[name])[-1].gpus.power.values.sum() == sum(DRAWS_W)
    assert frame.gpus.power.values.sum() == sum(DRAWS_W)
    assert gpus == len(DRAWS_W)


def test_a_card_that_gives_only_zeros_is_not_taken_for_idle():
    frames = scraped(page([], zero=[PACKAGE, AVERAGE, USAGE]))

    assert not any(np.any(frame.gpus.power.covered_ms) for frame in frames)


def test_the_exporters_own_pod_is_no_job():
    tags = {"exported_pod": "", "pod": "default-metrics-exporter-mjts5"}

    assert job_label(Metric(PACKAGE, tags, {}, None)) is None
