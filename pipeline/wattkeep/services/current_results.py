"""The open alerts, caps and faults of a deployment, read from its stages' snapshots.

Results are sent only on change. A reader that starts late would otherwise never learn of an alert,
a cap or a fault that began before the first result that it reads.
"""

from collections import defaultdict

from wattkeep.bus.protocol import Log
from wattkeep.bus.topics import Topics
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Result
from wattkeep.services.worker.recovery import newest_stored


async def current_results(bus_log: Log, topics: Topics, since: int) -> dict[Origin, list[Result]]:
    """What has no known beginning is dated `since`, so any result overrides it. Raises RunError."""
    found: dict[Origin, list[Result]] = defaultdict(list)
    for tp in topics.stages:
        if (state := await newest_stored(bus_log, topics, tp)) and state.origin:
            found[state.origin] += state.stage.open_results(min(since, state.newest or since))
    return found
