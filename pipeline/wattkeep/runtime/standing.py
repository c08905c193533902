"""The open alerts, caps and faults of a deployment, read from its stages' snapshots.

Results tell of changes. A reader that starts late would otherwise never learn of an alert, a cap
or a fault that began before the first result that it reads.
"""

from collections import defaultdict

from wattkeep.model.frames import Origin
from wattkeep.model.results import Result
from wattkeep.runtime.recovery import newest_stored
from wattkeep.transport.readers import Log
from wattkeep.transport.topics import Topics


async def standing_results(
    kafka_log: Log, topics: Topics, since: int
) -> dict[Origin, list[Result]]:
    """What has no known beginning is dated `since`, so any result overrides it. Raises RunError."""
    found: dict[Origin, list[Result]] = defaultdict(list)
    for place in topics.stages:
        if (seat := await newest_stored(kafka_log, topics, place)) and seat.origin:
            found[seat.origin] += seat.stage.open_results(min(since, seat.newest or since))
    return found
