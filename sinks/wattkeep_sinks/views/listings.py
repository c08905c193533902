"""The report's tables, as text that is ready to show. Long ones keep their gravest rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeAlias

from wattkeep.model.units import format_seconds, format_time, format_watts
from wattkeep_sinks.views.findings import (
    SEVERITY_RANK,
    Summary,
    Tone,
    assumptions,
    clock_time,
    links_only,
    makeup,
)
from wattkeep_sinks.views.report.devices import TightDevice

ROWS_LISTED = 50
METERS_LISTED = 8
_UNKNOWN = "–"


@dataclass(frozen=True)
class Badge:
    text: str
    tone: Tone


@dataclass(frozen=True)
class Hyperlink:
    """To another view of the live page."""

    text: str
    view: str
    name: str


@dataclass(frozen=True)
class TimeLink:
    """To a second of the run."""

    text: str
    at: int


Cell: TypeAlias = str | Badge | Hyperlink | TimeLink


@dataclass(frozen=True)
class Listing:
    title: str
    caption: str
    columns: tuple[str, ...]
    rows: list[tuple[Cell, ...]]
    figures: tuple[int, ...] = ()
    """The columns that hold numbers."""


def listings(summary: Summary, tightest: Sequence[TightDevice], trigger: float) -> list[Listing]:
    alerts = _alerts(summary)
    links = link_fault_listing(summary), repair_listing(summary.get("repairs") or ())
    found = [
        band_listing(summary.get("bands") or ()),
        *((*links, alerts) if links_only(summary) else (alerts, *links)),
        _devices(tightest, trigger, summary),
        _meters(summary["calibration"]),
        Listing(
            "Assumed about the input",
            "",
            ("What", "Taken as"),
            [*makeup(summary), *assumptions(summary)],
        ),
    ]
    return [listing for listing in found if listing.rows]


def band_listing(bands: Sequence[Mapping[str, Any]]) -> Listing:
    rows: list[tuple[Cell, ...]] = [
        (
            f"{band['low_hz']:.3g} to {band['high_hz']:.3g} Hz",
            format_watts(band["rms_w"]) if band["assessed"] else Badge("not assessed", "plain"),
        )
        for band in bands
    ]
    caption = "The swing of the total in each band, at its highest. Steps and ramps count too."
    return Listing("Band energies", caption, ("Band", "Highest RMS"), rows, (1,))


def _alerts(summary: Summary) -> Listing:
    alerts = summary["alerts"]
    gravest = sorted(alerts, key=lambda a: (-SEVERITY_RANK[a["severity"]], a["end"] is not None))
    rows: list[tuple[Cell, ...]] = [
        (
            Badge(alert["severity"], "plain" if alert["severity"] == "info" else alert["severity"]),
            alert["rule"],
            alert["subject"],
            alert["summary"],
            *_when(alert, summary, "still firing"),
        )
        for alert in gravest[:ROWS_LISTED]
    ]
    columns = ("Severity", "Rule", "Subject", "What happened", "Began (UTC)", "Lasted")
    return Listing("Alerts", _cut(len(alerts), "gravest"), columns, rows, (4, 5))


def link_fault_listing(summary: Summary) -> Listing:
    def gravity(fault: dict[str, Any]) -> tuple[bool, int, bool]:
        return fault["end"] is not None, -fault.get("links", 1), fault["end"] == fault["start"]

    faults = sorted(summary["link_faults"], key=gravity)
    rows: list[tuple[Cell, ...]] = [
        (
            *(fault[key] for key in ("link", "kind", "action")),
            *(f"{fault[key]:,}" if key in fault else _UNKNOWN for key in ("links", "flaps")),
            *_when(fault, summary, "still open"),
        )
        for fault in faults[:ROWS_LISTED]
    ]
    columns = ("Where", "Fault", "Action", "Links", "Flaps", "Began (UTC)", "Lasted")
    caption = _cut(len(faults), "open, widest or earliest")
    return Listing("Link faults", caption, columns, rows, (3, 4, 5, 6))


def repair_listing(repairs: Sequence[Mapping[str, Any]]) -> Listing:
    rows: list[tuple[Cell, ...]] = [
        (
            f"{place}. {repair['link']}",
            *(f"{repair[key]:,}" for key in ("incidents", "flaps")),
            format_seconds(repair["out_s"]),
        )
        for place, repair in enumerate(repairs, 1)
    ]
    caption = "The top of the latest list, most urgent first."
    columns = ("Where", "Incidents", "Flaps", "Out of service")
    return Listing("Repair list", caption, columns, rows, (1, 2, 3))


def _devices(tightest: Sequence[TightDevice], trigger: float, summary: Summary) -> Listing:
    def load(share: float | None) -> Cell:
        if share is None:
            return _UNKNOWN
        tone: Tone = "critical" if share > 1 else "warning" if share > trigger else "good"
        return Badge(f"{share:.1%}", tone)

    rows = [
        (
            each.device,
            each.noun,
            load(each.share),
            time_link(format_time(each.tick), summary),
            *map(_watts, (each.peak_7s_w, each.limit_w, each.mean_w, each.p70_w)),
        )
        for each in tightest
    ]
    limited = any(each.share is not None for each in tightest)
    return Listing(
        "Tightest devices" if limited else "Largest loads",
        "The first of each level is always listed. P70, the figure for budgets, is summed over "
        "what a device feeds, in its highest minute.",
        ("Device", "Level", "Of limit", "When", "7 s peak", "Limit", "Mean", "P70"),
        rows,
        (2, 3, 4, 5, 6, 7),
    )


def _meters(meters: Sequence[dict[str, Any]]) -> Listing:
    worst = sorted(meters, key=lambda meter: -meter["corrected_error"])[:METERS_LISTED]
    rows: list[tuple[Cell, ...]] = [
        (
            meter["device"],
            _UNKNOWN if meter["gain"] is None else f"{meter['gain']:.3f}",
            *(f"{meter[key]:.1%}" for key in ("p70_error", "max_error", "corrected_error")),
        )
        for meter in worst
    ]
    caption = "Mean error of a minute's figure against the meter above."
    if len(meters) > len(worst):
        caption += f" The {len(worst)} worst of {len(meters):,} meters."
    columns = ("Meter", "Gain", "P70", "Maximum", "Corrected")
    return Listing("Sensors against meters", caption, columns, rows, (1, 2, 3, 4))


def time_link(time: str, summary: Summary) -> TimeLink:
    return TimeLink(clock_time(time, summary), int(datetime.fromisoformat(time).timestamp()))


def _when(episode: dict[str, Any], summary: Summary, if_open: str) -> tuple[Cell, Cell]:
    start, began = datetime.fromisoformat(episode["start"]), time_link(episode["start"], summary)
    if episode["end"] is None:
        return began, Badge(if_open, "warning")
    if episode["end"] == episode["start"]:
        return began, _UNKNOWN
    return began, format_seconds((datetime.fromisoformat(episode["end"]) - start).total_seconds())


def _watts(power_w: float | None) -> str:
    return _UNKNOWN if power_w is None else format_watts(power_w)


def _cut(total: int, which: str) -> str:
    if total <= ROWS_LISTED:
        return ""
    return f"The {ROWS_LISTED} {which} of {total:,}; summary.json has them all."
