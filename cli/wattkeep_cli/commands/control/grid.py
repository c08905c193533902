"""`wattkeep control curtail` and `openadr`: what the grid asks of the site."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import InputError, RunError
from wattkeep_cli.commands.control.options import WAIT, Key, Length, RunFolder, Start, Until, Wait
from wattkeep_cli.options import Config, Json, LogFormat, LogStyle, SiteName, watts
from wattkeep_cli.output.as_json import json_line

if TYPE_CHECKING:
    from wattkeep.core.power.feasibility import CurtailmentForecast

_JOBS_LISTED = 10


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
    name: Annotated[
        str,
        typer.Option(
            "--id",
            metavar="NAME",
            help="Lets it stand beside others, and be changed or ended by this name.",
            show_default=False,
        ),
    ] = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say if it is feasible, and what it would cost.")
    ] = False,
    config: Config = None,
    site: SiteName = None,
    key: Key = None,
    wait: Wait = WAIT,
    as_json: Json = False,
    run: RunFolder = None,
) -> None:
    """Hold the whole site under a power for a while. The lowest order in force wins.

    With no --at, the power begins to fall at once. With no --id, it replaces any order with no id
    that it overlaps. --dry-run exits 1 if it is not feasible.

    Example: wattkeep control curtail --to 5MW --duration 2h --config deployment.yaml
    """
    from wattkeep.services.control.orders import curtail_order, curtailment, end_of_curtailment
    from wattkeep_cli.commands.control.flags import read_id, read_ramp, read_span
    from wattkeep_cli.commands.control.session import ControlSession

    name = read_id(name)
    if end and any((to, start, until, duration, ramp, dry_run)):
        raise InputError("--end: it takes no power, time or ramp; give it alone, or with --id")
    if end:
        session = ControlSession(config, site, key, wait, as_json, run)
        standing = session.ask(session.client.status).curtailments
        session.send(lambda now, _: end_of_curtailment(now, name, standing))
        return
    if to is None:
        raise InputError("--to: a curtailment needs a power, like --to 120MW; or give --end")
    terms = watts("--to", to), read_span(start, until, duration), read_ramp(ramp), name
    session = ControlSession(config, site, key, wait, as_json, run)
    standing = session.ask(session.client.status).curtailments
    if not dry_run:
        session.send(
            lambda now, setup: curtailment(curtail_order(now, setup.site, *terms), standing)
        )
        return
    now, setup = session.ask(session.client.present)
    order = curtail_order(now, setup.site, *terms)
    if (forecast := session.ask(lambda: session.client.forecast(order))) is None:
        raise RunError("--dry-run: not all of the site has been heard yet; try again in a minute")
    _print_forecast(forecast, curtailment(order, standing)[1], as_json)
    if not forecast.feasible:
        raise typer.Exit(1)


def _print_forecast(forecast: CurtailmentForecast, effect: str, as_json: bool) -> None:
    import msgspec

    from wattkeep.model.names import counted, printable
    from wattkeep.model.units import format_watts

    if as_json:
        print(json_line(msgspec.to_builtins(forecast) | {"dry_run": True, "effect": effect}))
        return
    print("It is feasible." if forecast.feasible else f"It is not feasible: {forecast.refusal}")
    now, lowest = format_watts(forecast.power_w), format_watts(forecast.lowest_w)
    print(f"The site draws {now}, and could be brought down to {lowest}.")
    if forecast.work_lost is not None:
        print(
            f"At this load it would cost {forecast.work_lost:.1%} of the work, or "
            f"{forecast.gpu_hours_lost:,.1f} GPU-hours (modelled)."
        )
    for job in forecast.jobs[:_JOBS_LISTED]:
        cost = "stopped" if job.slowdown == 1 else f"{job.slowdown:.1%} slower"
        print(f"  {printable(job.job)}, {counted(job.gpus, 'GPU')}: {cost}")
    print(f"Nothing was ordered. Without --dry-run: {effect}.")


def openadr(
    config: Config = None,
    site: SiteName = None,
    key: Key = None,
    wait: Wait = WAIT,
    run: RunFolder = None,
    log_format: LogFormat = LogStyle.TEXT,
) -> None:
    """Take curtailments from a utility's OpenADR 2.0b server, until stopped.

    Example: wattkeep control openadr --config deployment.yaml
    """
    from wattkeep.services.openadr.booker import Booker
    from wattkeep.services.openadr.client import follow_events
    from wattkeep_cli.commands.control.session import ControlSession
    from wattkeep_cli.output.logs import log_as
    from wattkeep_cli.signals import run_until_signal

    log_as(log_format)
    session = ControlSession(config, site, key, wait, False, run)
    deployment = session.deployment
    place = deployment.document.place(("openadr",))
    if deployment.openadr is None:
        raise InputError(f"{place}: there is no `openadr` section; give its url, name and lowest")
    booker = Booker(deployment.openadr, session.client)
    run_until_signal(follow_events(deployment.openadr, place, booker))
