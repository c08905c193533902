"""`wattkeep fabric paths`."""

from typing import Annotated

import typer

from wattkeep_cli import options
from wattkeep_cli.following import RunningFolder, command_source, load_own_site
from wattkeep_cli.output.as_json import json_text

_WAIT_S = 10.0


def fabric_paths(
    source: Annotated[str, typer.Argument(metavar="FROM", help="A NIC, like rack-1/nic0.")],
    destination: Annotated[str, typer.Argument(metavar="TO", help="Another.")],
    config: options.Config = None,
    site: options.SiteName = None,
    run: RunningFolder = None,
    every: Annotated[
        bool, typer.Option("--all", help="Ask no running site, and list every path.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """List the SRv6 paths that two NICs may use now. Exit 1 if there is none.

    Example: wattkeep fabric paths rack-1-1-1-1/nic0 rack-2-1-1-1/nic0 --site hall --all
    """
    import asyncio

    from wattkeep.model.fabric.live_paths import live_paths
    from wattkeep.model.units import format_time
    from wattkeep.services.fabric.feed import RerouteFeed

    deployment, own, _ = load_own_site(config, site, None)
    paths, expires = live_paths(own, source, destination), None
    if not every:
        feed = RerouteFeed(own, *command_source(deployment, own, config, run))
        commands = asyncio.run(feed.in_force(_WAIT_S))
        paths = live_paths(own, source, destination, commands)
        expires = format_time(min(each.expires for each in commands))
    if as_json:
        rows = [vars(each) | {"address": str(each.address)} for each in paths]
        print(json_text({"expires": expires, "paths": rows}))
    else:
        print("plane  entropy     weight  address")
        for each in paths:
            print(f"{each.plane:5}  {each.entropy:#010x}  {each.weight:.4f}  {each.address}")
    if not paths:
        raise typer.Exit(1)
