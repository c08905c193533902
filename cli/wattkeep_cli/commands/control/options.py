"""The flags that the `control` commands share."""

from pathlib import Path
from typing import Annotated

import typer

Key = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The private key to sign with. By default the --config's."),
]
RunFolder = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        help="The folder of a `wattkeep run`. Needed only if --config has a `kafka` section, or "
        "several are running.",
    ),
]
Wait = Annotated[
    str, typer.Option(metavar="DURATION", help="How long to wait for the workers' answer.")
]
Start = Annotated[
    str | None,
    typer.Option(
        "--at",
        "--start",
        metavar="TIME",
        help="When: 2027-01-15T08:00:00Z, or 10m for that long from now.",
    ),
]
Until = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="When it ends: a time, or 2h for that long after it starts."),
]
Length = Annotated[
    str | None, typer.Option("--duration", metavar="DURATION", help="How long it lasts, like 2h.")
]

WAIT = "20s"
