"""`report.html`: the views of a finished run, in one offline file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from wattkeep.store.layout import REPORT
from wattkeep.store.reading import Run
from wattkeep_sinks.views import findings
from wattkeep_sinks.views.document import offline_page
from wattkeep_sinks.views.listings import listings
from wattkeep_sinks.views.report.cooling import advice_listing, cooling_charts, cooling_listings
from wattkeep_sinks.views.report.devices import tightest_devices
from wattkeep_sinks.views.report.job_totals import job_totals_listing
from wattkeep_sinks.views.report.spectrum import spectrum_view
from wattkeep_sinks.views.report.timeline import timeline_view
from wattkeep_sinks.views.run_verdict import verdict
from wattkeep_sinks.views.story import story


def views(run: Run) -> dict[str, Any]:
    """All that the page shows of a finished run, as JSON's own types."""
    summary, tightest = run.summary, tightest_devices(run)
    jobs = [job_totals_listing(summary["jobs"], run.settings.jobs)] if summary.get("jobs") else []
    advice = (summary.get("efficiency") or {}).get("advice") or ()
    return {
        "title": run.title,
        "origin": run.origin.value,
        "provenance": findings.provenance(summary),
        "scope": findings.scope(summary),
        "written_by": run.metadata["written_by"],
        "verdict": asdict(verdict(summary)),
        "story": [asdict(each) for each in story(run, tightest)],
        "advice": [asdict(each) for each in [advice_listing(advice)] if each.rows],
        "findings": [asdict(each) for each in findings.findings(summary)],
        "notes": findings.notes(summary),
        "timeline": timeline_view(run, tightest),
        "spectrum": spectrum_view(run),
        "cooling": cooling_charts(run),
        "cooling_listings": [asdict(each) for each in cooling_listings(run)],
        "listings": [
            asdict(each)
            for each in (*listings(summary, tightest, run.settings.dimmer.trigger_share), *jobs)
        ],
    }


def write_report(run: Run) -> Path:
    path = run.path / REPORT
    page = offline_page(run.title, views(run), "page.js", "spectrogram.js", "cooling.js")
    path.write_text(page, encoding="utf-8", errors="replace")
    return path
