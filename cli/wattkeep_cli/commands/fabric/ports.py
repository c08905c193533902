"""`wattkeep fabric agent`, `status` and `restore`: what switches ports off and on."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import RunError
from wattkeep_cli import options
from wattkeep_cli.following import RunningFolder, command_source, load_own_site
from wattkeep_cli.output.as_json import json_line, json_text

if TYPE_CHECKING:
    from wattkeep.agent.port_controller import PortSummary

log = logging.getLogger(__name__)


def fabric_agent(
    config: options.Config = None,
    site: options.SiteName = None,
    run: RunningFolder = None,
    enforce: Annotated[
        str | None,
        typer.Option(
            metavar="SCOPE",
            help="Act on these switches, like 'leaf1,leaf2*', or `all`. Without it, only log.",
        ),
    ] = None,
    listen: options.Listen = None,
    log_format: options.LogFormat = options.LogStyle.TEXT,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """Take bad cables out at their switch, and put them back, until stopped.

    Example: wattkeep fabric agent --config deployment.yaml --enforce all
    """
    from wattkeep.services.fabric.feed import RerouteFeed
    from wattkeep.services.fabric.port_agent import PortAgent, cabling_of, enforced_switches
    from wattkeep.services.metrics import ServiceMetrics
    from wattkeep.services.monitor import monitored
    from wattkeep_cli.output.logs import log_as
    from wattkeep_cli.signals import run_until_signal

    log_as(log_format)
    listening = options.address(listen)
    deployment, own, settings = load_own_site(config, site, overrides)
    scope = enforced_switches(cabling := cabling_of(own), enforce)
    feed = RerouteFeed(own, *command_source(deployment, own, config, run, bool(scope)))
    agent, metrics = PortAgent(deployment), ServiceMetrics()
    bounds = agent.bounds(cabling, settings, scope)

    async def work() -> None:
        async with monitored(metrics, listening):
            in_shadow = len(cabling.switches) - len(scope)
            log.info("Enforcing on %d switches; %d in shadow", len(scope), in_shadow)
            await agent.run(feed, cabling, bounds, scope, metrics)

    run_until_signal(work())
    _conclude(agent.summary, as_json)


def fabric_status(config: options.Config = None, as_json: options.Json = False) -> None:
    """List the ports that wattkeep has taken out.

    Example: wattkeep fabric status --config deployment.yaml
    """
    from wattkeep.model.names import printable
    from wattkeep.model.units import format_time
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep.services.fabric.port_agent import port_ledger

    ledger = port_ledger(load_deployment(config)).read()
    taken = [
        {"link": link, "switch": each.port.switch, "port": each.port.port}
        | {"since": format_time(each.since), "confirmed": each.confirmed}
        for link, each in ledger.taken.items()
    ]
    if as_json:
        print(json_text({"taken_out": taken, "spared": sorted(ledger.spared)}))
        return
    lines = [
        f"{each['link']}: out since {each['since']}, at port {each['port']} of {each['switch']}"
        + ", but not read back as off" * (not each["confirmed"])
        for each in taken
    ]
    lines += [f"{link}: put back by an operator, and left in" for link in sorted(ledger.spared)]
    print("\n".join(map(printable, lines)) or "No port is taken out.")


def fabric_restore(
    config: options.Config = None,
    lapsed: Annotated[
        bool, typer.Option("--lapsed", help="Only if no agent has had a command for `hold_s`.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Put back every port that wattkeep took out. An agent that runs then leaves them in.

    Example: wattkeep fabric restore --config deployment.yaml
    """
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep.services.fabric.port_agent import PortAgent
    from wattkeep_cli.signals import run_until_signal

    agent = PortAgent(load_deployment(config))
    run_until_signal(agent.restore(lapsed))
    _conclude(agent.summary, as_json)


def _conclude(summary: PortSummary, as_json: bool) -> None:
    print(json_line(vars(summary)) if as_json else summary.text())
    if summary.failures:
        raise RunError(f"{summary.failures[0]}; see `wattkeep fabric status`")
