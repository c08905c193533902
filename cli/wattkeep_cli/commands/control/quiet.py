"""`wattkeep control maintenance`, `silence` and `acknowledge`: what is not to page anyone."""

from __future__ import annotations

from typing import Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli.commands.control.options import WAIT, Key, Length, RunFolder, Start, Until, Wait
from wattkeep_cli.options import Config, Json, SiteName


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
    wait: Wait = WAIT,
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


def silence(
    places: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PLACE", help="Each takes in all that is under it. By default, the whole site."
        ),
    ] = None,
    rules: Annotated[
        list[str] | None,
        typer.Option("--rule", metavar="RULE", help="It can be repeated. By default, every rule."),
    ] = None,
    start: Start = None,
    until: Until = None,
    duration: Length = None,
    end: Annotated[bool, typer.Option("--end", help="End the silence of the same names.")] = False,
    config: Config = None,
    site: SiteName = None,
    key: Key = None,
    wait: Wait = WAIT,
    as_json: Json = False,
    run: RunFolder = None,
) -> None:
    """Page nobody about some alerts for a while. One that guards a breaker must be named.

    Example: wattkeep control silence --rule sensor-missing --duration 4h --config deployment.yaml
    """
    from wattkeep.services.control import orders
    from wattkeep_cli.commands.control.flags import read_span
    from wattkeep_cli.commands.control.session import ControlSession

    if not (places or rules):
        raise InputError("--rule: say what to silence, by a rule, a place or both")
    if end and any((start, until, duration)):
        raise InputError("--end: it takes no time; give it with the rules and places alone")
    span = (lambda now: (now, now)) if end else read_span(start, until, duration)
    names = rules or ["*"], places or ["site"]
    session = ControlSession(config, site, key, wait, as_json, run)
    session.send(lambda now, setup: orders.silence(now, setup, *names, span))


def acknowledge(
    alert: Annotated[
        str, typer.Argument(metavar="ALERT", help="An id, or a rule or subject for all of theirs.")
    ],
    config: Config = None,
    site: SiteName = None,
    key: Key = None,
    wait: Wait = WAIT,
    as_json: Json = False,
    run: RunFolder = None,
) -> None:
    """Say that you are seeing to an alert. Its incident is quiet until it worsens or ends.

    Example: wattkeep control acknowledge overload --config deployment.yaml
    """
    from wattkeep.model.messages.commands import Acknowledge
    from wattkeep.model.names import printable
    from wattkeep_cli.commands.control.session import ControlSession

    session, name = ControlSession(config, site, key, wait, as_json, run), printable(alert)
    effect = f"{name} is acknowledged, until it worsens or ends"
    session.send(lambda now, _: ([Acknowledge(now, name)], effect))
