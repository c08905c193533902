"""Flags that several commands share, so that each is spelt and explained once."""

import re
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import InputError

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting: dimmer.trigger=0.95."),
]
SiteName = Annotated[
    str | None,
    typer.Option("--site", help="row, hall, 150mw, million, fabric131k, or a YAML file."),
]
ScenarioName = Annotated[
    str | None,
    typer.Argument(
        help="A built-in scenario, or a YAML file. By default, demo.", show_default=False
    ),
]
Duration = Annotated[str | None, typer.Option(help="How long to simulate, like 10m.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same run.")]
Speed = Annotated[
    float | None,
    typer.Option(min=0, help="Times real time. 0 is as fast as possible.", show_default=False),
]
Notify = Annotated[
    bool, typer.Option("--notify", help="Call alert hooks even though the data is not live.")
]
Out = Annotated[
    Path | None, typer.Option(help="The run folder to make. By default a new one under runs/.")
]
PlotFolder = Annotated[
    Path | None, typer.Option(help="The folder for the plot. By default a new one under runs/.")
]
Config = Annotated[
    Path | None, typer.Option(help="A deployment file, for its settings, InfluxDB and hooks.")
]
Listen = Annotated[
    str | None,
    typer.Option(
        metavar="[HOST:]PORT",
        help="Serve /metrics, /healthz and /readyz. The host is 127.0.0.1 unless you give one.",
    ),
]


class LogStyle(StrEnum):
    TEXT = "text"
    JSON = "json"


LogFormat = Annotated[LogStyle, typer.Option(help="With json, each line is one object.")]


def address(text: str | None) -> tuple[str, int] | None:
    """Read the value of --listen."""
    if text is None:
        return None
    match = re.fullmatch(r"(?:([\w.-]{1,63})?:|\[([0-9A-Fa-f:]+)\]:)?([0-9]{1,5})", text, re.ASCII)
    if not match or int(match[3]) > 65535:
        raise InputError(f"--listen: {text!r} is no address; write it like 9464 or 10.0.0.5:9464")
    return match[1] or match[2] or "127.0.0.1", int(match[3])


def quantity(flag: str, text: str, parse: Callable[[object], float], zero: bool = False) -> float:
    """Read a flag's value, which has a unit, and must be above zero unless `zero` allows it."""
    try:
        amount = parse(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
    if amount == 0 and not zero:
        raise InputError(f'{flag}: "{text}" must be above zero')
    return amount


def share(flag: str, text: str, whole: bool = False) -> float:
    """Read `0.11`, `11%` or `8/72`. It may be 0 and not 1, or with `whole` the other way round."""
    part, _, of = text.strip().partition("/")
    try:
        value = float(part.removesuffix("%")) / (100 if part.endswith("%") else float(of or 1))
    except (ValueError, ZeroDivisionError):
        value = -1
    if not (0 < value <= 1 if whole else 0 <= value < 1):
        bounds = "above 0, up to 1" if whole else "from 0 to under 1"
        raise InputError(f"{flag}: {text!r} is no share {bounds}; write it like 0.1, 10% or 8/72")
    return value
