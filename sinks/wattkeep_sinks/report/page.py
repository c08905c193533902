"""`report.html`: a run's views as JSON, with the scripts that draw them, in one offline file.

Names reach the page only inside that JSON, and the scripts set them as text.
"""

import html
import json
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from wattkeep.store.layout import REPORT
from wattkeep.store.reading import Run
from wattkeep_sinks.report import findings
from wattkeep_sinks.report.devices import tightest_devices
from wattkeep_sinks.report.listings import listings
from wattkeep_sinks.report.spectrum import spectrum_view
from wattkeep_sinks.report.timeline import timeline_view


def views(run: Run) -> dict[str, Any]:
    """All that the page shows of a finished run, as JSON's own types."""
    summary, tightest = run.summary, tightest_devices(run)
    return {
        "title": run.title,
        "origin": run.origin.value,
        "provenance": findings.PROVENANCE[run.origin],
        "scope": findings.scope(summary),
        "written_by": run.metadata["written_by"],
        "verdict": asdict(findings.verdict(summary)),
        "findings": [asdict(each) for each in findings.findings(summary)],
        "notes": findings.notes(summary),
        "timeline": timeline_view(run, tightest),
        "spectrum": spectrum_view(run),
        "listings": [
            asdict(each) for each in listings(summary, tightest, run.settings.dimmer.trigger)
        ],
    }


def write_report(run: Run) -> Path:
    def asset(name: str) -> str:
        return (resources.files(__package__) / "assets" / name).read_text("utf-8")

    # Read as a file: importing plotly's own helper for this takes longer than the whole report.
    plotly_js = resources.files("plotly") / "package_data" / "plotly.min.js"
    page = Template(asset("report.html")).substitute(
        title=html.escape(run.title),
        style=asset("report.css"),
        plotly=plotly_js.read_text("utf-8"),
        scripts=asset("charts.js") + asset("page.js"),
        # With no "<" in it, nothing in the JSON can end its element or open a comment.
        views=json.dumps(views(run), allow_nan=False, separators=(",", ":")).replace(
            "<", "\\u003c"
        ),
    )
    path = run.path / REPORT
    path.write_text(page, encoding="utf-8", errors="replace")
    return path
