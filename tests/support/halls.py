"""Small sites with A and B feeds, and their readings as a collector would send them."""

import math

from wattkeep import Pipeline, Settings, read_trace
from wattkeep.schema.documents import parse_document
from wattkeep.schema.site.loading import build_site

T0 = 1_800_000_000
VOLTS_TO_NEUTRAL = 415 / math.sqrt(3)
HALL = """
version: 2
name: hall
platform: h100
redundancy: shed
devices:
  - {name: ups-a, level: ups, rating: 300kW}
  - {name: ups-b, level: ups, rating: 300kW}
  - {name: bus-a, level: busway, parent: ups-a, rating: 250A, voltage: 415V, phases: 3}
  - {name: bus-b, level: busway, parent: ups-b, rating: 250A, voltage: 415V, phases: 3}
  - {name: r1-a, level: pdu, parent: bus-a, rating: 60A, derate: 0.8, voltage: 415V, phases: 3}
  - {name: r1-b, level: pdu, parent: bus-b, rating: 60A, derate: 0.8, voltage: 415V, phases: 3}
  - {name: r1, level: rack, feeds: [r1-a, r1-b], psus: 0, hosts: "gpu[01-04]"}
"""


def site_of(text, folder=None):
    return build_site(parse_document(text, "site.yaml", folder))


def currents(device, *amps):
    return [f"meter,device={device},phase=L{i} current_a={a}" for i, a in enumerate(amps, 1)]


def gpus(host, power_w, limit_w=700):
    return [f"gpu,host={host},gpu={i} power_w={power_w},power_limit_w={limit_w}" for i in range(8)]


def replayed(folder, site, seconds, lines_at):
    """All that the pipeline gives for a file with these lines in each second."""
    lines = (f"{line} {(T0 + t) * 10**9}\n" for t in range(seconds) for line in lines_at(t))
    (folder / "readings.lp").write_text("".join(lines))
    with read_trace(folder / "readings.lp", site=site, settings=Settings()) as trace:
        pipeline = Pipeline(trace.site, trace.settings)
        outputs = [each for tick, frames in trace.frames() for each in pipeline.step(tick, frames)]
    return outputs + pipeline.finish()
