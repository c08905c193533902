"""`wattkeep control`: an operator's orders to a running deployment."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli.options import Config, Json, Overrides, SiteName, watts

if TYPE_CHECKING:
    from wattkeep.model.messages.commands import OperatorOrder
    from wattkeep.schema.site_config import SiteConfig
    from wattkeep.services.control.orders import Orders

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

_WAIT = "20s"
# Time for the order to reach every stage, and the gateway, before any gets to that tick.


def freeze(
    config: Config = None,
    site: SiteName = None,
    key: Key = None,
    wait: Wait = _WAIT,
    as_json: Json = False,
    run: RunFolder = None,
) -> None:
    """Let no cap rise until `resume`. Cuts that protect a device still happen.

    Example: wattkeep control freeze --config deployment.yaml
    """
    from wattkeep.model.messages.commands import Freeze
    from wattkeep_cli.commands.control.session import ControlSession

    session = ControlSession(config, site, key, wait, as_json, run)
    session.send(lambda now, _: ([Freeze(now)], "Caps are frozen"))


def resume(
    config: Config = None,
    site: SiteName = None,
    key: Key = None,
    wait: Wait = _WAIT,
    as_json: Json = False,
    run: RunFolder = None,
) -> None:
    """End a freeze. A curtailment stands; `curtail --end` ends that.

    Example: wattkeep control resume --config deployment.yaml
    """
    from wattkeep.model.messages.commands import Resume
    from wattkeep_cli.commands.control.session import ControlSession

    session = ControlSession(config, site, key, wait, as_json, run)
    session.send(lambda now, _: ([Resume(now)], "Caps may rise again"))


def curtail(
    to: Annotated[
        str | None,
        typer.Option(
            "--to", "--power", metavar="POWER", help="The most that the site may draw, like 120MW."
        ),
    ] = None,
    start: Start = None,
    until: Until = None,
    duration: Length = None,
    ramp: Annotated[
        str | None,
        typer.Option(
            metavar="RATE", help="Like 5MW/min. By default a tenth of the MSBs' rating each minute."
        ),
    ] = None,
    end: Annotated[bool, typer.Option("--end", help="End the curtailment, at its ramp.")] = False,
    config: Config = None,
    site: SiteName = None,
    key: Key = None,
    wait: Wait = _WAIT,
    as_json: Json = False,
    run: RunFolder = None,
) -> None:
    """Hold the whole site under a power for a while. It replaces any earlier curtailment.

    With no --at, the power begins to fall at once.

    Example: wattkeep control curtail --to 5MW --duration 2h --config deployment.yaml
    """
    from wattkeep.model.messages.commands import EndCurtail
    from wattkeep.services.control.orders import curtailment
    from wattkeep_cli.commands.control.flags import read_ramp, read_span
    from wattkeep_cli.commands.control.session import ControlSession

    if end and any((to, start, until, duration, ramp)):
        raise InputError("--end: it takes no power, time or ramp; give it alone")
    if end:
        session = ControlSession(config, site, key, wait, as_json, run)
        session.send(lambda now, _: ([EndCurtail(now)], "The curtailment is over"))
        return
    if to is None:
        raise InputError("--to: a curtailment needs a power, like --to 120MW; or give --end")
    power_w, ramp_w_per_s = watts("--to", to), read_ramp(ramp)
    span = read_span(start, until, duration)
    session = ControlSession(config, site, key, wait, as_json, run)
    session.send(lambda now, setup: curtailment(now, setup.site, power_w, span, ramp_w_per_s))


def maintenance(
    match: Annotated[
        list[str],
        typer.Argument(
            metavar="PLACE", help="Devices, hosts, switches or links. `*` stands for any text."
        ),
    ],
    start: Start = None,
    until: Until = None,
    duration: Length = None,
    config: Config = None,
    site: SiteName = None,
    key: Key = None,
    wait: Wait = _WAIT,
    as_json: Json = False,
    run: RunFolder = None,
) -> None:
    """Expect faults for a while. Protection goes on, and only an overload pages.

    Example: wattkeep control maintenance 'rack-1-1-*' --duration 2h --config deployment.yaml
    """
    from wattkeep.services.control.orders import maintenance_window
    from wattkeep_cli.commands.control.flags import read_span
    from wattkeep_cli.commands.control.session import ControlSession

    span = read_span(start, until, duration)
    session = ControlSession(config, site, key, wait, as_json, run)
    session.send(lambda now, setup: maintenance_window(now, setup.site, match, span))


def reload(
    config: Config = None,
    site: SiteName = None,
    overrides: Overrides = None,
    start: Start = None,
    force: Annotated[
        bool, typer.Option("--force", help="Reload even what `wattkeep check` refuses.")
    ] = False,
    key: Key = None,
    wait: Wait = _WAIT,
    as_json: Json = False,
    run: RunFolder = None,
) -> None:
    """Decide with the site and settings in these files from a stated tick, with no restart.

    Example: wattkeep control reload --config deployment.yaml --set dimmer.trigger=0.95
    """
    from wattkeep.ingest.sources.live.intake import Intake
    from wattkeep.model.messages.commands import Reload
    from wattkeep.model.units import format_time
    from wattkeep.planning.breaker_safety import safety_errors
    from wattkeep.schema.documents import refuse_lines
    from wattkeep.services.control.orders import RELOAD_LEAD_S
    from wattkeep.wire.site_config import encode_setup, setup_id
    from wattkeep_cli.commands.control.flags import read_moment
    from wattkeep_cli.commands.control.session import ControlSession

    moment = read_moment("--at", start or f"{RELOAD_LEAD_S}s")
    session = ControlSession(config, site, key, wait, as_json, run, overrides)
    new, deployment = session.setup, session.deployment
    intake = Intake(new.site, deployment.gateway, new.settings.sensors)
    deployment.document.refuse(intake.mapper.problems())
    if (errors := safety_errors(new)) and not force:
        last = "Nothing was reloaded; mend this, or give --force"
        refuse_lines([*(f"{each.subject}: {each.message}" for each in errors), last])

    def orders(now: int, in_force: SiteConfig) -> Orders:
        new.must_follow(in_force)
        if (tick := moment(now)) < now + RELOAD_LEAD_S:
            raise InputError(f"--at: a reload needs {RELOAD_LEAD_S} s to reach every stage")
        order: OperatorOrder = Reload(tick, encode_setup(new))
        return [order], f"Set-up {setup_id(new)} decides from {format_time(tick)}"

    session.send(orders)
