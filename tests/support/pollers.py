"""A small hall with something for every kind of poller, and one poll of what a file lists."""

import yaml

from wattkeep.ingest.sources.pollers.configured import build_pollers
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.site.loading import load_site
from wattkeep.services.gateway.polling import close_all, poll_once

SITE = """
version: 2
name: hall
platform: h100
devices:
  - {name: main, level: msb, rating: 400A, voltage: 415V, phases: 3}
  - {name: ups, level: ups, parent: main, rating: 100kW, voltage: 380V, phases: 3}
  - {name: pdu, level: pdu, parent: ups, rating: 60A, derate: 0.8, voltage: 415V, phases: 3}
  - {name: strip, level: pdu, parent: ups, rating: 24A, voltage: 208V, phases: 1}
  - {name: plain, level: pdu, parent: ups, rating: 20kW}
  - {name: strip-b1, level: branch, parent: strip, rating: 20A, voltage: 208V, phases: 1}
  - {name: strip-b2, level: branch, parent: strip, rating: 20A, voltage: 208V, phases: 1}
  - {name: pdu-b1, level: branch, parent: pdu, lines: L1, rating: 20A, voltage: 240V, phases: 1}
  - {name: r1, level: rack, parent: pdu, psus: 12, hosts: "gpu[01-04]"}
  - {name: r2, level: rack, parent: strip-b1, psus: 0, gpus: 1, load: 100W}
cooling: {kind: facility liquid, loops: [{name: cdu-1, racks: [r1]}]}
"""


def write_files(folder, **gateway):
    (folder / "site.yaml").write_text(SITE)
    (folder / "d.yaml").write_text(yaml.safe_dump({"site": "site.yaml", "gateway": gateway}))
    return folder / "d.yaml"


def pollers_of(folder, **gateway):
    deployment = load_deployment(write_files(folder, **gateway))
    return build_pollers(deployment, load_site(folder / "site.yaml"))


def figures(poll):
    """Like {"pdu W": 1210, "pdu/L1 A": 6.5}."""
    units = {"power_w": "W", "current_a": "A"}
    return {
        f"{'/'.join(metric.tags.values())} {units.get(field, field)}": round(value, 3)
        for metric in poll.metrics
        for field, value in metric.fields.items()
    }


async def polled(folder, kind, **entry):
    """The figures and doubts of one poll."""
    pollers = pollers_of(folder, **{kind: [{"timeout_s": 30} | entry]})
    try:
        poll = await poll_once(pollers[0])
    finally:
        await close_all(pollers)
    return figures(poll), " | ".join(poll.doubts)
