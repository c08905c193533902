"""`wattkeep control status`."""

from __future__ import annotations

from typing import Any

from wattkeep_cli.commands.control.options import WAIT, RunFolder
from wattkeep_cli.options import Config, Json, SiteName
from wattkeep_cli.output.as_json import json_line


def status(
    config: Config = None, site: SiteName = None, as_json: Json = False, run: RunFolder = None
) -> None:
    """List every order that is in force or booked, with who gave it, and the open alerts.

    Example: wattkeep control status --config deployment.yaml
    """
    from wattkeep.services.control.status import status_figures
    from wattkeep_cli.commands.control.session import ControlSession

    session = ControlSession(config, site, None, WAIT, as_json, run, signs=False)
    figures = status_figures(session.ask(session.client.status))
    if as_json:
        print(json_line(figures))
    else:
        _print(figures)


def _print(figures: dict[str, Any]) -> None:
    from rich.console import Console

    from wattkeep_cli.output.plain_text import say

    console = Console()
    say(console, ("Orders" if figures["orders"] else "No order stands.", "strong"))
    for order in figures["orders"]:
        name = " ".join(filter(None, (order["order"], order["id"])))
        say(console, (f"  {name}: ", "strong"), (order["what"], "plain"))
        terms = (("from", "start"), ("until", "end"), ("given", "given"), ("by", "by"))
        say(
            console,
            ("    " + " ".join(f"{x} {order[key]}" for x, key in terms if order[key]), "dim"),
        )
    if figures["alerts"]:
        say(console, ("Open alerts", "strong"), (f"  as of {figures['heard']}", "dim"))
    for alert in figures["alerts"]:
        tone = "plain" if alert["severity"] == "info" else alert["severity"]
        taken = f", acknowledged by {by}" if (by := alert["acknowledged_by"]) else ""
        words = f" at {alert['subject']} since {alert['start']}{taken}"
        say(console, (f"  {alert['id']}  ", "dim"), (alert["rule"], tone), (words, "plain"))
