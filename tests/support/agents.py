"""A site of ten hosts for the agent's tests, and what a worker would say to them."""

import numpy as np

from wattkeep.agent.actuators.protocol import GpuState
from wattkeep.model.messages.commands import CapCommand, JobAssignment
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.site.loading import load_site

SITE = """\
name: small
platform: h100
devices:
  - {name: main, level: msb, rating: 24kW, meter: false}
  - {name: r1, level: rack, parent: main, gpus: 40, psus: 0, meter: false, load: 2kW,
     hosts: "gpu[01-10]"}
"""
HOSTS = [f"gpu{number:02}" for number in range(1, 11)]
FALLBACK_W = (24_000 - 2_000) // 40


def saved_site(folder, text=SITE):
    (folder / "site.yaml").write_text(text)
    return load_site(folder / "site.yaml")


def command(tick, caps_w, floor_w=0, origin=Origin.LIVE, lease_s=20):
    """`caps_w` maps jobs to caps."""
    rows = [[cap_w, floor_w, FALLBACK_W] for cap_w in caps_w.values()]
    return CapCommand(tick, origin, tick + lease_s, tuple(caps_w), *np.array(rows, np.int32).T)


def seats(tick, members, lease_s=20):
    """`members` maps the jobs of r1 to their known GPUs."""
    racks = ("r1",) * len(members)
    return JobAssignment(
        tick, Origin.LIVE, tick + lease_s, 0, racks, (*members,), (*members.values(),)
    )


def state(limit_w, index=0, enforced_w=None, **more):
    return GpuState(index, f"GPU-{index}", 300, limit_w, enforced_w or limit_w, 200, 700, **more)
