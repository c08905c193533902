"""The flags that say how to read a site's spreadsheet, for `site import` and `check`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import InputError, quoted
from wattkeep_cli.options import ratio

if TYPE_CHECKING:
    from wattkeep.ingest.inventory.sites.ratings import Supply


class Basis(StrEnum):
    LINE_TO_LINE = "line-to-line"
    LINE_TO_NEUTRAL = "line-to-neutral"


Platform = Annotated[
    str | None,
    typer.Option(
        metavar="PLATFORM",
        help="The hardware of a sheet's racks: a built-in like h100, or a YAML file.",
    ),
]
Voltage = Annotated[
    Basis | None, typer.Option(help="What three-phase voltages mean, where a sheet does not say.")
]
PowerFactor = Annotated[
    str | None, typer.Option(metavar="SHARE", help="For a sheet's ratings in kVA or amps.")
]
Derating = Annotated[
    str | None,
    typer.Option(
        metavar="SHARE", help="The share of a sheet's ratings that may be used, like 0.8."
    ),
]


def supply(voltage: Basis | None, power_factor: str | None, derating: str | None) -> "Supply":
    from wattkeep.ingest.inventory.sites.ratings import Supply

    return Supply(
        voltage, _share("--power-factor", power_factor), _share("--derating", derating) or 1.0
    )


def _share(flag: str, text: str | None) -> float | None:
    if text is None:
        return None
    if not 0.5 <= (share := ratio(text)) <= 1:
        raise InputError(
            f"{flag}: {quoted(text)} is not a share from 0.5 to 1; write it like 0.8 or 80%"
        )
    return share
