"""Prints what `check` says of a site."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

from wattkeep.model.names import counted
from wattkeep.model.topology.devices import level_noun
from wattkeep.model.units import format_seconds, format_watts
from wattkeep.planning.breaker_safety import FindingSeverity
from wattkeep_cli.output.plain_text import plain, say
from wattkeep_sinks.views.findings import tiers_sentence


def print_verdict(
    verdict: Mapping[str, Any], console: Console, live: Sequence[tuple[str, str]]
) -> None:
    site, findings = verdict["site"], verdict["findings"]
    devices = (
        counted(count, level_noun(level)) for level, count in site["devices"].items() if count
    )
    size = f"  {counted(site['gpus'], 'GPU')}; {', '.join(devices)}"
    say(console, (site["name"], "strong"), (size, "dim"))
    if verdict["run_caps_w"]:
        fallback = "There is no safe fallback."
        if verdict["fallback_caps_w"]:
            caps, after = _span(verdict["fallback_caps_w"]), verdict["fallback_after_s"]
            fallback = f"The fallback is {caps}, reached within {format_seconds(after)}."
        say(console, (f"GPUs run at up to {_span(verdict['run_caps_w'])}. {fallback}", "plain"))
    console.print("", _tightest_table(verdict["tightest"], console), "")
    if tiers := verdict["tiers"]:
        assumed = ", with the classes on equal shares of the racks" * tiers["assumed_even_classes"]
        say(console, (f"Modelled at full draw{assumed}: ", "dim"), (tiers_sentence(tiers), "plain"))
        console.line()
    for label, words in live:
        say(console, (f"  {label:<14}", "dim"), (words, "plain"))
    if live:
        console.line()
    for each in findings:
        tone = "critical" if each["severity"] == FindingSeverity.ERROR else "warning"
        words = f"{each['subject']}: {each['message']}"
        say(console, (f"{each['severity']}: ", tone), (words, "plain"))
    errors = sum(each["severity"] == FindingSeverity.ERROR for each in findings)
    if errors:
        say(console, (f"Refused, with {counted(errors, 'error')}", "critical"))
    elif findings:
        say(console, (f"Accepted, with {counted(len(findings), 'warning')}", "warning"))
    else:
        say(console, ("Accepted: every breaker holds until the fallback lands", "good"))


def _tightest_table(tightest: list[dict[str, Any]], console: Console) -> Table:
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    table.add_column("tightest at full draw", overflow="fold")
    for column in ("power", "rating", "load", "trips in"):
        table.add_column(column, justify="right", no_wrap=True)
    for each in tightest:
        table.add_row(
            plain(console, each["device"]),
            format_watts(each["power_w"]),
            format_watts(each["rating_w"]),
            f"{each['load']:.1%}",
            "-" if each["trip_s"] is None else format_seconds(each["trip_s"]),
        )
    return table


def _span(caps_w: list[float]) -> str:
    return " to ".join(dict.fromkeys(map(format_watts, caps_w)))
