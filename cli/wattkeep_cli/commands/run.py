"""`wattkeep run`."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep_cli import options
from wattkeep_cli.enforce_flags import FallBack, Hosts, MaxGpus, Scope
from wattkeep_cli.output.as_json import json_text

if TYPE_CHECKING:
    from wattkeep.schema.deployment.loading import Deployment

log = logging.getLogger(__name__)

# They tell of topics and partitions, which mean nothing to someone with one process.
_QUIET = (
    "services.worker.service",
    "services.worker.stage_host",
    "services.gateway.service",
    "agent.connection",
)


def run(
    config: options.Config = None,
    site: options.SiteName = None,
    limit: Annotated[
        str | None,
        typer.Option(
            metavar="POWER",
            help="A limit on the total, like 5kW. With no site, on this host's GPUs.",
        ),
    ] = None,
    duration: Annotated[
        str | None,
        typer.Option("--duration", metavar="DURATION", help="Stop after this long, like 10m."),
    ] = None,
    enforce: Scope = None,
    max_gpus: MaxGpus = None,
    hosts: Hosts = None,
    listen: options.PageAddress = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="For state and history, which a later start goes on from. By default under runs/.",
        ),
    ] = None,
    fall_back: FallBack = False,
    log_format: options.LogFormat = options.LogStyle.TEXT,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """Watch a live site in one process, with no Kafka, until stopped.

    It polls, decides, pages, and serves the live page and /metrics. It caps only with --enforce.

    Example: wattkeep run --limit 5kW
    """
    import asyncio

    from rich.console import Console

    from wattkeep.agent.summary import Summary
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep.services.control.running_sites import registered
    from wattkeep.services.gateway.sources import GatewaySources
    from wattkeep.services.live.finding import find_site
    from wattkeep.services.live.site import LiveSite
    from wattkeep.store.live_folder import claim_live_folder, usual_folder
    from wattkeep_cli.choices import choose_site
    from wattkeep_cli.output.logs import log_as
    from wattkeep_cli.output.terminal import print_summary
    from wattkeep_cli.signals import run_until_signal
    from wattkeep_sinks.live_run import LiveRun

    log_as(log_format)
    for name in _QUIET:
        logging.getLogger(f"wattkeep.{name}").setLevel(logging.WARNING)
    limit_w = None if limit is None else options.watts("--limit", limit)
    duration_s = None if duration is None else options.seconds("--duration", duration)
    address, deployment = options.page_address(listen), load_deployment(config)
    settings = deployment.settings.with_overrides(overrides or ())
    # Other commands default to the demo's site, whose ratings must never reach hardware.
    chosen = choose_site(deployment, site) if site or deployment.site else None
    found = asyncio.run(find_site(deployment, chosen, settings, limit_w, hosts, enforce, max_gpus))
    folder, notes = out or usual_folder(deployment, found.setup.site.name), found.notes
    if fall_back:
        # It reads no meter and serves no page, so a secret of theirs must not prevent it.
        agent = LiveSite(deployment, found, GatewaySources(), folder).agent
        if agent:
            run_until_signal(agent.fall_back())
        done = agent.summary if agent else Summary()
        print(json_text(vars(done)) if as_json else done.text())
        done.must_be_safe()
        return
    token, sources = (
        _page_token(deployment, address[0]),
        GatewaySources.of(deployment, found.setup.site),
    )
    live = LiveSite(deployment, found, sources, folder)
    work = LiveRun(live, deployment, notes)

    def announce(url: str) -> None:
        for line in (*notes, f"State and history: {live.folder}", f"Dashboard: {url}"):
            log.info("%s", line)

    addresses = [address] if listen else [address, (address[0], 0)]
    with claim_live_folder(live.folder), registered(config, live.folder):
        run_until_signal(work.run(addresses, token, announce, duration_s))
        if not work.has_begun:
            return
        try:
            summary = work.conclude()
            if as_json:
                print(json_text(summary))
            else:
                print_summary(summary, Console())
        finally:
            if live.agent:
                live.agent.summary.must_be_safe()


def _page_token(deployment: Deployment, host: str) -> str:
    from wattkeep.schema.deployment.run import PAGE_TOKEN_VARIABLE
    from wattkeep.services.tokens import check_token

    token = deployment.run.token(deployment.document.place(("run",)))
    token = token or os.environ.get(PAGE_TOKEN_VARIABLE, "").strip()
    remedy = f"put one in {PAGE_TOKEN_VARIABLE}, or name it with run.token_env or run.token_file"
    check_token("--listen", host, token, remedy)
    return token
