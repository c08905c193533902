"""Flags that several commands share, so that each is spelt and explained once."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import InputError, quoted, unknown

_PAGE_ADDRESS = "127.0.0.1", 8750
_MOST_W = 1e13
_MOST_S = 100 * 366 * 86_400

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting: dimmer.trigger=0.95."),
]
SiteName = Annotated[
    str | None,
    typer.Option(
        "--site", metavar="SITE", help="row, hall, 150mw, million, fabric131k, or a YAML file."
    ),
]
ScenarioName = Annotated[
    str | None,
    typer.Argument(
        metavar="SCENARIO",
        help="A built-in scenario, or a YAML file. By default, demo.",
        show_default=False,
    ),
]
Duration = Annotated[
    str | None, typer.Option(metavar="DURATION", help="How long to simulate, like 10m.")
]
Seed = Annotated[int, typer.Option(metavar="SEED", min=0, help="The same seed gives the same run.")]
Speed = Annotated[
    float | None,
    typer.Option(
        metavar="FACTOR",
        min=0,
        help="Times real time. 0 is as fast as possible.",
        show_default=False,
    ),
]
Notify = Annotated[
    bool, typer.Option("--notify", help="Call alert hooks even though the data is not live.")
]
Out = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER", help="The run folder to make. By default a new one under runs/."
    ),
]
PlotFolder = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER", help="The folder for the plot. By default a new one under runs/."
    ),
]
Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A deployment file: its site, settings, servers and hooks."),
]
Listen = Annotated[
    str | None,
    typer.Option(
        metavar="[HOST:]PORT",
        help="Serve /metrics, /healthz and /readyz. The host is 127.0.0.1 unless you give one.",
    ),
]

PageAddress = Annotated[
    str | None,
    typer.Option(
        "--listen",
        metavar="[HOST:]PORT",
        help="Where to serve the page. By default 127.0.0.1:8750; port 0 takes any that is free.",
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
        raise InputError(
            f"--listen: {quoted(text)} is not an address; write it like 9464 or 10.0.0.5:9464"
        )
    return match[1] or match[2] or "127.0.0.1", int(match[3])


def page_address(text: str | None) -> tuple[str, int]:
    return address(text) or _PAGE_ADDRESS


def watts(flag: str, text: str, zero: bool = False) -> float:
    """Read a power, which must be above zero unless `zero` allows it."""
    from wattkeep.model.units import parse_watts

    if (power_w := _quantity(flag, text, parse_watts, zero)) > _MOST_W:
        raise InputError(f"{flag}: {quoted(text)} is more than the world generates; check its unit")
    return power_w


def seconds(flag: str, text: str, zero: bool = False) -> float:
    """Read a duration, which must be above zero unless `zero` allows it."""
    from wattkeep.model.units import parse_seconds

    if (duration_s := _quantity(flag, text, parse_seconds, zero)) > _MOST_S:
        raise InputError(f"{flag}: {quoted(text)} is more than a century; check its unit")
    return duration_s


def _quantity(flag: str, text: str, parse: Callable[[object], float], zero: bool) -> float:
    try:
        amount = parse(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
    if amount == 0 and not zero:
        raise InputError(f"{flag}: {quoted(text)} must be above zero")
    return amount


def ratio(text: str) -> float:
    """Read `0.11`, `11%` or `8/72`. NaN for anything else, which so fails every bound."""
    part, slash, of = text.strip().partition("/")
    try:
        if slash:
            return float(part) / float(of)
        return float(part[:-1]) / 100 if part.endswith("%") else float(part)
    except (ValueError, ZeroDivisionError):
        return math.nan


def share(flag: str, text: str, whole: bool = False) -> float:
    """A `ratio` that may be 0 and not 1, or with `whole` the other way round."""
    value = ratio(text)
    if not (0 < value <= 1 if whole else 0 <= value < 1):
        bounds = "above 0, up to 1" if whole else "from 0 to under 1"
        raise InputError(
            f"{flag}: {quoted(text)} is not a share {bounds}; write it like 0.1, 10% or 8/72"
        )
    return value


def policies(named: Sequence[str], known: Collection[str]) -> list[str]:
    """Read a repeated --policy: each once, in the order given. `all` stands for every one."""
    for name in named:
        if name not in (*known, "all"):
            raise InputError(f"--policy: {unknown('policy', name, known)}")
    return [*known] if "all" in named else [*dict.fromkeys(named)]
