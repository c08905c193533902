"""`wattkeep schedule serve`, `agent` and `release`: what acts through live schedulers."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import RunError
from wattkeep_cli import options
from wattkeep_cli.enforce_flags import MaxGpus
from wattkeep_cli.following import RunningFolder, command_source, load_own_site
from wattkeep_cli.output.as_json import json_line

if TYPE_CHECKING:
    from wattkeep.agent.job_controller import JobSummary
    from wattkeep.model.topology.room_layout import RoomLayout
    from wattkeep.schema.deployment.loading import Deployment
    from wattkeep.schema.settings import Settings

log = logging.getLogger(__name__)

_TOKEN_VARIABLE = "WATTKEEP_EXTENDER_TOKEN"


def schedule_serve(
    config: options.Config = None,
    site: options.SiteName = None,
    run: RunningFolder = None,
    listen: Annotated[
        str, typer.Option(metavar="[HOST:]PORT", help="Where the scheduler finds it.")
    ] = "127.0.0.1:8766",
    weights: Annotated[
        str, typer.Option(metavar="FILE", help="A policy file from `schedule train`.")
    ] = "default",
    log_format: options.LogFormat = options.LogStyle.TEXT,
    overrides: options.Overrides = None,
) -> None:
    """Place pods by live headroom and GFGD, as a Kubernetes scheduler extender, until stopped.

    Example: wattkeep schedule serve --config deployment.yaml
    """
    from wattkeep.ingest.sources.kubernetes.api import KubernetesApi
    from wattkeep.planning.placement.weights import load_weights
    from wattkeep.services.heap import settled_heap
    from wattkeep.services.metrics import ServiceMetrics
    from wattkeep.services.monitor import serving
    from wattkeep.services.scheduling.extender import Extender
    from wattkeep.services.scheduling.extender_server import extender_app, keep_informed
    from wattkeep.services.scheduling.feed import JobFeed
    from wattkeep.services.tokens import check_token
    from wattkeep_cli.output.logs import log_as
    from wattkeep_cli.signals import run_until_signal

    log_as(log_format)
    address, token = options.page_address(listen), os.environ.get(_TOKEN_VARIABLE, "").strip()
    check_token("--listen", address[0], token, f"put one in {_TOKEN_VARIABLE}")
    deployment, layout, settings = _load(config, site, overrides)
    feed, metrics = (
        JobFeed(layout, *command_source(deployment, layout.site, config, run)),
        ServiceMetrics(),
    )
    extender, api = Extender(layout, settings, load_weights(weights), feed), None
    if cluster := deployment.gateway.jobs.kubernetes:
        api = KubernetesApi(cluster, deployment.document.place(("gateway", "jobs", "kubernetes")))
    else:
        log.warning("With no gateway.jobs.kubernetes, nodes are scored by headroom alone.")

    async def work() -> None:
        async with serving(extender_app(extender, metrics, token), *address) as url:
            log.info("Serving %s/filter, /prioritize and /preempt", url)
            with settled_heap():
                await keep_informed(extender, feed, api, settings.lease.lease_s, metrics)

    run_until_signal(work())


def schedule_agent(
    config: options.Config = None,
    site: options.SiteName = None,
    run: RunningFolder = None,
    enforce: Annotated[
        str | None,
        typer.Option(
            metavar="SCOPE",
            help="Act on these hosts, racks or boards, or `all`. Without it, only log.",
        ),
    ] = None,
    max_gpus: MaxGpus = None,
    listen: options.Listen = None,
    log_format: options.LogFormat = options.LogStyle.TEXT,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """Keep new jobs from full devices and shed jobs, in Slurm and Kubernetes, until stopped.

    Example: wattkeep schedule agent --config deployment.yaml --enforce all --max-gpus 2208
    """
    from wattkeep.agent.job_controller import Authority
    from wattkeep.agent.scope import enforced_hosts, site_hosts
    from wattkeep.schema.site_config import SiteConfig
    from wattkeep.services.metrics import ServiceMetrics
    from wattkeep.services.monitor import monitored
    from wattkeep.services.scheduling.feed import JobFeed
    from wattkeep.services.scheduling.job_agent import JobAgent, build_job_actuators
    from wattkeep_cli.output.logs import log_as
    from wattkeep_cli.signals import run_until_signal

    log_as(log_format)
    listening = options.address(listen)
    deployment, layout, settings = _load(config, site, overrides)
    hosts = list(site_hosts(layout.site))
    scope = enforced_hosts(SiteConfig(layout.site, settings), hosts, enforce, max_gpus)
    feed = JobFeed(layout, *command_source(deployment, layout.site, config, run, bool(scope)))
    agent, metrics = JobAgent(build_job_actuators(deployment)), ServiceMetrics()
    authority = Authority(layout, settings, scope)

    async def work() -> None:
        async with monitored(metrics, listening):
            log.info("Enforcing on %d hosts; %d in shadow", len(scope), len(hosts) - len(scope))
            await agent.run(feed, authority, deployment.gateway.jobs.refresh_s, metrics)

    run_until_signal(work())
    _conclude(agent.summary, as_json)


def schedule_release(
    config: options.Config = None,
    lapsed: Annotated[
        bool, typer.Option("--lapsed", help="Only what no agent has renewed in time.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Open the nodes that wattkeep closed, and resume the jobs that it stopped.

    Example: wattkeep schedule release --config deployment.yaml
    """
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep.services.scheduling.job_agent import JobAgent, build_job_actuators
    from wattkeep_cli.signals import run_until_signal

    agent = JobAgent(build_job_actuators(load_deployment(config)))
    run_until_signal(agent.release(lapsed))
    _conclude(agent.summary, as_json)


def _load(
    config: Path | None, site: str | None, overrides: list[str] | None
) -> tuple[Deployment, RoomLayout, Settings]:
    from wattkeep.model.topology.room_layout import RoomLayout

    deployment, own, settings = load_own_site(config, site, overrides)
    if not settings.scheduling.enabled:
        log.warning(
            "scheduling.enabled is off here. Unless the site has it on, nothing is refused."
        )
    return deployment, RoomLayout(own), settings


def _conclude(summary: JobSummary, as_json: bool) -> None:
    print(json_line(vars(summary)) if as_json else summary.text())
    if summary.failures:
        raise RunError(
            f"{summary.failures[0]}; run `wattkeep schedule release` once that is mended"
        )
