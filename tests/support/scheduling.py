"""A lab of two panels with one host each, and job commands for it."""

import time
from functools import cache

import numpy as np

from tests.servers.kubernetes import pod_spec
from wattkeep import JobCommand, Origin
from wattkeep.model.jobs import ShedMethod
from wattkeep.model.messages.commands import Shed
from wattkeep.model.topology.room_layout import RoomLayout
from wattkeep.services.live.own_host import site_in

GPU = "nvidia.com/gpu"
LAB = """
name: lab
platform: h100
devices:
  - {name: main, level: msb, rating: 30kW, meter: false}
  - {name: p1, level: rpp, parent: main, rating: 8kW, meter: false}
  - {name: p2, level: rpp, parent: main, rating: 8kW, meter: false}
  - &rack {name: r1, level: rack, parent: p1, hosts: gpu01, gpus: 8, psus: 0, meter: false,
           load: 500W}
  - {<<: *rack, name: r2, parent: p2, hosts: gpu02}
job_classes:
  - {partition: train, priority: 9}
  - {partition: scavenge, priority: -1, shed: suspend}
  - {priority: 0, shed: requeue}
"""


@cache
def lab():
    return RoomLayout(site_in({"site.yaml": LAB}))


def job_command(layout=None, closed=(), room_w=(), hold_s=300, age_s=0, due_s=0, shed=()):
    """`closed` names devices, `room_w` gives the room of some, and `shed` each job's method."""
    layout, now = layout or lab(), int(time.time())
    rooms_w = np.array([dict(room_w).get(name, 1e6) for name in layout.names], np.float32)
    return JobCommand(
        now - age_s,
        Origin.LIVE,
        now + hold_s,
        layout.digest,
        np.full(len(layout.names), 1e4, np.float32),
        rooms_w,
        layout.first_above(np.isin(layout.names, closed)).astype(np.int32),
        tuple(Shed(job, ShedMethod(how), now + due_s, "p1") for job, how in dict(shed).items()),
    )


def add_batch_job(api, name, pods, gpus, labels=(), terms=(), **spec):
    template = {
        "metadata": {"labels": dict(labels)},
        "spec": pod_spec({GPU: str(gpus)}) | {"restartPolicy": "Never"} | spec,
    }
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": "default"},
    }
    return api.create(job | {"spec": {"parallelism": pods, "template": template, **dict(terms)}})[0]
