"""What `schedule run` and `schedule train` read: nodes, tasks, and a site's state."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wattkeep.ingest.inventory.cluster_lists import read_nodes, read_tasks
from wattkeep.model.errors import InputError
from wattkeep.model.tasks import UNKNOWN_GPU_WATTS, Node, Task, known_watts
from wattkeep.model.topology.site import Site
from wattkeep.planning.headroom import Headroom, MeasuredMinutes
from wattkeep.planning.placement.site_caution import SiteState
from wattkeep.planning.placement.synthetic import synthetic_nodes, synthetic_tasks
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.store.queries.fabric import link_faults

log = logging.getLogger(__name__)

_NODES, _TASKS = 400, 4000


def nodes_and_tasks(
    nodes: Path | None, pods: Path | None, state: SiteState | None = None
) -> tuple[Sequence[Node], Sequence[Task]]:
    """What is not given is made up. Raises InputError."""
    tasks = read_tasks(pods) if pods else synthetic_tasks(_TASKS)
    if nodes is None:
        return state.free_nodes() if state else synthetic_nodes(_NODES), tasks
    listed = read_nodes(nodes)
    if state and (platform := state.site.platform):
        watts = platform.idle, platform.max_cap
        return [replace(node, gpu_watts=watts) for node in listed], tasks
    if models := sorted({n.model for n in listed if n.gpus and not known_watts(n.model)}):
        log.warning(
            "the power of %.200r is unknown; taken as %d to %d W", models, *UNKNOWN_GPU_WATTS
        )
    return listed, tasks


def site_state(site: str | None, run: Path | None) -> SiteState | None:
    """From a run; or with a site alone, as if it stood idle. Raises InputError."""
    incidents: dict[str, bool] = {}
    if run:
        from wattkeep.planning.measurements import read_measured
        from wattkeep.store.reading import open_run

        opened = open_run(run)
        if site and load_site(site).sensors.digests != opened.site.sensors.digests:
            raise InputError(f'--site: the run is of "{opened.site.name}"; leave --site out')
        headroom = Headroom(
            read_measured(opened, None, None, None)[0], opened.settings.dimmer.trigger_share
        )
        for fault in link_faults(opened):
            incidents[fault["link"]] = fault["end"] is None
    elif site:
        headroom = Headroom(_idle(load_site(site)), Settings().dimmer.trigger_share)
    else:
        return None
    usable_w = headroom.trigger * headroom.limit_w
    # What is unknown has no room.
    power_w = np.where(np.isnan(headroom.power_w), usable_w, headroom.power_w)
    figures = (
        dict(zip(headroom.names, each.tolist(), strict=True)) for each in (power_w, usable_w)
    )
    return SiteState(headroom.site, next(figures), next(figures), incidents)


def _idle(site: Site) -> MeasuredMinutes:
    tree, mix = site.tree, site.platforms
    idle_w = mix.idle_w[mix.of_devices(tree)] if site.platform else 0
    rack_w = (tree.load_w + tree.gpus * idle_w)[None, tree.racks]
    unknown_w = np.full_like(rack_w, np.nan)
    return MeasuredMinutes(
        site, rack_w, np.full((1, len(tree)), np.nan), unknown_w, unknown_w, rack_w < 0
    )
