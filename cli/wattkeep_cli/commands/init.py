"""`wattkeep init`."""

from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli import options
from wattkeep_cli.output.as_json import json_text
from wattkeep_cli.output.new_files import write_new_files


def init(
    limit: Annotated[
        str | None,
        typer.Option(metavar="POWER", help="What the hosts may draw together, like 40kW."),
    ] = None,
    hosts: Annotated[
        str | None,
        typer.Option(
            "--hosts",
            metavar="HOSTS",
            help='Names or ranges, like "gpu[01-04]". By default, this host.',
        ),
    ] = None,
    platform: Annotated[
        str | None,
        typer.Option("--platform", metavar="PLATFORM", help="The hardware of --hosts, like h100."),
    ] = None,
    gpus: Annotated[
        int | None,
        typer.Option(metavar="COUNT", min=1, max=10_000, help="In each of --hosts. By default 8."),
    ] = None,
    site: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="In place of those, a site file, as from `site import`."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the files.")] = Path(),
    force: Annotated[bool, typer.Option("--force", help="Replace existing files.")] = False,
    as_json: options.Json = False,
) -> None:
    """Write a commented site file, a deployment file and a systemd unit for `wattkeep run`.

    Example: wattkeep init --hosts "gpu[01-04]" --platform h100 --limit 40kW
    """
    import asyncio
    import shlex

    from rich.console import Console

    from wattkeep.ingest.inventory.starter_files import DEPLOYMENT_FILE, STATE_FOLDER
    from wattkeep.services.live import first_files
    from wattkeep_cli.output.plain_text import say

    if site and any((limit, hosts, platform, gpus)):
        raise InputError("--site: the file has its own hosts and ratings; give it alone")
    if (platform or gpus) and not hosts:
        raise InputError(
            "--hosts: say which hosts have this hardware; this host's is found by itself"
        )
    if site:
        made = first_files.for_site(site, out)
    elif limit is None:
        raise InputError("--limit: say what the hosts may draw together, like 40kW; or give --site")
    elif hosts is None:
        made = asyncio.run(first_files.for_own_host(options.watts("--limit", limit), out))
    else:
        made = first_files.for_hosts(hosts, platform, gpus, options.watts("--limit", limit), out)
    paths = {out / name: text for name, text in made.files.items()}
    write_new_files(paths, force, out / STATE_FOLDER)
    if as_json:
        print(json_text({"version": 1, "files": list(map(str, paths)), "notes": made.notes}))
        return
    console, config = Console(), shlex.quote(str(out / DEPLOYMENT_FILE))
    for note in made.notes:
        say(console, (note, "plain"))
    say(console, (f"Wrote {', '.join(map(str, paths))}", "good"))
    say(
        console,
        (f"Next: wattkeep check --config {config}, then wattkeep run --config {config}", "plain"),
    )
