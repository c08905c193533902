"""`wattkeep fabric import`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import InputError, os_cause
from wattkeep.model.names import counted
from wattkeep_cli.options import Json
from wattkeep_cli.output.as_json import json_text


def fabric_import(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="From ibnetdiscover, from lldpcli as NODE.json, or a table of cables.",
            readable=False,
        ),
    ],
    switches: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Nodes that are switches, like 'leaf*'. Repeatable."),
    ] = None,
    skip: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Nodes to leave out, such as management switches."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="It must be new.")] = Path(
        "cables.yaml"
    ),
    as_json: Json = False,
) -> None:
    """Make the file of cables that a site file names under `fabric`.

    Example: wattkeep fabric import ibnetdiscover.txt
    """
    from wattkeep.ingest.inventory.cables.reading import read_cabling
    from wattkeep.schema.site.cables import cabling_yaml

    cabling = read_cabling(files, switches or (), skip or ())
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(cabling_yaml(cabling))
    except OSError as error:
        raise InputError(f"--out: {out}: {os_cause(error)}; name a new file") from None
    tiers = [count for _, count in sorted(Counter(cabling.tier.values()).items())]
    hosts, cables = len(cabling.hosts), len(cabling.cables)
    if as_json:
        print(json_text({"file": str(out), "hosts": hosts, "cables": cables, "switches": tiers}))
        return
    print(
        f"{counted(hosts, 'host')} and {counted(cables, 'cable')}. Switches in each tier, from the "
        f"leaves up: {', '.join(map(str, tiers))}.\nGive the site `fabric: {{cables: {out}}}`."
    )
