"""The flags of `agent` and `run` that say which GPUs are served, and which are written to."""

from typing import Annotated

import typer

Hosts = Annotated[
    str | None,
    typer.Option(
        "--host",
        metavar="HOSTS",
        help="For this host's GPUs, the site's name for it. With BMCs, which of them to serve.",
    ),
]
Scope = Annotated[
    str | None,
    typer.Option(
        metavar="SCOPE",
        help="Write to the GPUs of these hosts, racks or boards, or `all`. Without it, only log.",
    ),
]
MaxGpus = Annotated[
    int | None,
    typer.Option(
        metavar="COUNT", min=1, help="Refuse to start if SCOPE gives this process more GPUs."
    ),
]
FallBack = Annotated[
    bool, typer.Option("--fall-back", help="Only lower each GPU to its safe limit, and exit.")
]
