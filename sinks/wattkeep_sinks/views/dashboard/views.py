"""Every view of the page. To add one: a function here, and its namesake in `assets/views.js`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from wattkeep_sinks.views.dashboard.alerts import alerts_view
from wattkeep_sinks.views.dashboard.cooling import cooling_view
from wattkeep_sinks.views.dashboard.fabric import fabric_view
from wattkeep_sinks.views.dashboard.heat_map import tree_view
from wattkeep_sinks.views.dashboard.jobs import job_view, jobs_view
from wattkeep_sinks.views.dashboard.moment import Moment
from wattkeep_sinks.views.dashboard.overview import overview
from wattkeep_sinks.views.dashboard.swings import spectrum_view
from wattkeep_sinks.views.report.devices import tightest_devices
from wattkeep_sinks.views.report.timeline import timeline_view


class View(NamedTuple):
    make: Callable[[Moment, str], dict[str, Any]]
    """From a second, and the name in the view's address. Raises InputError for an unknown name."""
    whole_record: bool = False
    """It is the same at any second, and costly, so it is made again only now and then."""


def _timeline(moment: Moment, _name: str) -> dict[str, Any]:
    return {"timeline": timeline_view(moment.run, tightest_devices(moment.run))}


VIEWS = {
    "overview": View(overview),
    "tree": View(tree_view),
    "jobs": View(jobs_view),
    "job": View(job_view),
    "alerts": View(alerts_view),
    "spectrum": View(spectrum_view),
    "fabric": View(fabric_view),
    "cooling": View(cooling_view),
    "timeline": View(_timeline, whole_record=True),
}
