"""What `check` says of a site, as JSON and in the terminal."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from wattkeep.model import site_safety
from wattkeep.model.arrays import F64
from wattkeep.model.settings import Settings
from wattkeep.model.site import Site
from wattkeep.model.site_safety import Severity
from wattkeep.model.tree import Level
from wattkeep.model.units import format_seconds, format_watts
from wattkeep_cli.plain_text import plain, say
from wattkeep_sinks.json_values import strict_json
from wattkeep_sinks.report.findings import counted

VERDICT_VERSION = 1


def site_verdict(site: Site, settings: Settings) -> dict[str, Any]:
    tree, lease, limit_w = site.tree, settings.lease, settings.dimmer.gpu_limit_w
    findings = site_safety.judge_site(site, settings)
    run_w = site_safety.run_caps_w(site, limit_w)

    def span_w(caps_w: F64) -> list[float] | None:
        return [caps_w[tree.gpus > 0].min(), caps_w[tree.gpus > 0].max()] if site.gpus else None

    has_fallback = site_safety.fallback_fits(site, settings)
    fallback_w = site_safety.fallback_caps_w(site, limit_w)
    return strict_json(
        {
            "version": VERDICT_VERSION,
            "ok": all(each.severity is not Severity.ERROR for each in findings),
            "site": {
                "name": site.name,
                "gpus": site.gpus,
                "devices": {level.label: int((tree.level == level).sum()) for level in Level},
            },
            "run_caps_w": span_w(run_w),
            "fallback_caps_w": span_w(fallback_w) if has_fallback else None,
            "fallback_after_s": lease.lease_s + lease.ramp_s + lease.actuation_s,
            "tightest": _tightest(site, site_safety.full_draw_w(tree, run_w)),
            "findings": [asdict(each) for each in findings],
        }
    )


def _tightest(site: Site, power_w: F64) -> list[dict[str, Any]]:
    """The device of each level that is fullest."""
    tree, trip_s = site.tree, site_safety.trip_times_s(site, power_w)
    load = power_w / tree.rating_w
    levels = (np.flatnonzero((tree.level == at) & np.isfinite(tree.rating_w)) for at in Level)
    return [
        {
            "device": tree.names[device],
            "level": tree.devices[device].level.label,
            "power_w": power_w[device],
            "rating_w": tree.rating_w[device],
            "load": load[device],
            "trip_s": trip_s[device],
        }
        for device in (each[load[each].argmax()] for each in levels if len(each))
    ]


def print_verdict(
    verdict: Mapping[str, Any], console: Console, live: Sequence[tuple[str, str]]
) -> None:
    site, findings = verdict["site"], verdict["findings"]
    devices = (
        counted(count, level if level == "rack" else level.upper())
        for level, count in site["devices"].items()
        if count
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
    for label, words in live:
        say(console, (f"  {label:<14}", "dim"), (words, "plain"))
    if live:
        console.line()
    for each in findings:
        tone = "critical" if each["severity"] == Severity.ERROR else "warning"
        words = f"{each['subject']}: {each['message']}"
        say(console, (f"{each['severity']}: ", tone), (words, "plain"))
    errors = sum(each["severity"] == Severity.ERROR for each in findings)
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
