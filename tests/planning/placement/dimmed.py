"""What a placement on `hall` costs in caps, as decided by the real Dimmer."""

from collections import defaultdict

import numpy as np
import yaml

from tests.support.sites import readings
from tests.support.trials import record_run
from wattkeep import CapCommand, Origin, Pipeline, PowerFrame, Settings, load_site, placement_policy
from wattkeep.model.jobs import Job, place
from wattkeep.model.messages.frames import GpuReadings
from wattkeep.planning.placement.inputs import site_state
from wattkeep.planning.placement.simulation import PlacementTrial, simulate
from wattkeep.planning.placement.site_caution import SiteCaution
from wattkeep.planning.placement.synthetic import synthetic_tasks
from wattkeep_generators.experiments import policies
from wattkeep_generators.scenario import load_scenario

SITE = load_site("hall")
_TICKS, _DELAY_S = 120, 3


def half_full(seed, folder):
    """A run in which training holds half of the racks, with a random demand under each MSB."""
    demands = np.random.default_rng(seed).uniform(0.55, 1, 2).tolist()
    events = [
        {"event": "demand", "job": "train", "msb": msb, "demand": demand, "at": 0}
        for msb, demand in enumerate(demands, 1)
    ]
    job = {"name": "train", "share": 0.5, "per_msb": True, "priority": 100, "step": "0.9s"}
    events.append({"event": "link-down", "links": 12, "where": "port", "at": "10s"})
    plan = {"name": "half", "duration": "2m", "jobs": [job], "events": events}
    (folder / "half.yaml").write_text(yaml.safe_dump(plan))
    trial = policies.Trial(SITE, load_scenario(folder / "half.yaml"), Settings(), seed)
    record_run(trial, None, folder)
    truth = trial.simulator()
    truth.run_second()
    return truth.plant


def placed(state, seed, load, aware):
    def make(cluster):
        return placement_policy(
            "gfgd", cluster, caution=SiteCaution(state, cluster) if aware else None
        )

    return simulate(
        PlacementTrial(state.free_nodes(), synthetic_tasks(2000, 1), load, seed), make
    ).placed


def capped_gpu_hours(seed, folder, loads):
    """In two minutes, for each load of the free GPUs: without the headroom, and with it."""
    plant = half_full(seed, folder)
    state = site_state(None, folder)
    return [
        [_under_dimmer(plant, placed(state, seed, load, aware)) for aware in (False, True)]
        for load in loads
    ]


def _under_dimmer(plant, tasks):
    """Training draws what it truly did, and each GPU with a task its whole cap. A host is a job."""
    tree, slots, busy = SITE.tree, defaultdict(list), defaultdict(set)
    for _, choice in tasks:
        busy[choice.node] |= set(choice.gpus)
    for i, rack in enumerate(tree.racks.tolist()):
        domain, name = int(tree.domain[rack]), tree.names[rack]
        own = [(Job(f"train-{domain}", 864, 100), 36, plant.draw.mean_w[i])]
        if plant.workload.job[i] == plant.workload.idle:
            hosts = {
                host: len(on) for host, on in busy.items() if on and host.startswith(f"{name}/")
            }
            own = [(Job(host, gpus), gpus, 1200) for host, gpus in hosts.items()]
            own += [
                (Job(f"idle@{name}", idle), idle, 140)
                for idle in [36 - sum(hosts.values())]
                if idle
            ]
        slots[domain] += [
            (job, rack - tree.heads[domain], gpus, want_w) for job, gpus, want_w in own
        ]
    placements = [place(row[:3] for row in slots[domain]) for domain in range(SITE.domains)]

    pipeline, layout, commands, capped_s = (
        Pipeline(SITE, Settings()),
        SITE.sensors,
        [{}] * _DELAY_S,
        0,
    )
    for tick in range(_TICKS):
        own_w, hosts = tree.load_w.copy(), []
        for domain, rows in slots.items():
            cap_w = np.array([commands[-_DELAY_S].get(row[0].name, 1200) for row in rows], float)
            _, rack, gpus, want_w = map(
                np.array, zip(*((0, *row[1:]) for row in rows), strict=True)
            )
            slot_w = gpus * np.minimum(want_w, cap_w)
            np.add.at(own_w, rack + tree.heads[domain], slot_w)
            capped_s += gpus[cap_w < want_w].sum()
            hosts.append(
                GpuReadings(readings(slot_w), cap_w.astype("f4"), (cap_w <= want_w).astype("u1"))
            )
        power_w, values = tree.sum_up(own_w), np.ones(len(layout))
        values[layout.meter] = power_w[layout.metered]
        values[layout.psu_power] = (power_w / np.maximum(tree.psus, 1))[layout.psu_rack]
        sensors = [readings(each) for each in np.split(values, layout.domain_bounds[1:-1])]
        frames = [
            PowerFrame(
                tick, d, Origin.SIMULATED, layout.digests[d], sensors[d], placements[d], hosts[d]
            )
            for d in range(SITE.domains)
        ]
        (command,) = (x for x in pipeline.step(tick, frames) if isinstance(x, CapCommand))
        commands.append(dict(zip(command.jobs, command.cap_w.tolist(), strict=True)))
    return capped_s / 3600
