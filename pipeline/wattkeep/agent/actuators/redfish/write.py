"""Writes one GPU's limit.

The only thing ever written is `PowerLimitWatts.SetPoint`. The older Power resource is refused even
if a link leads there, because its answer to a limit that it cannot keep may be to cut the host off.
"""

import asyncio
import math

from wattkeep.agent.actuators.protocol import GpuState
from wattkeep.agent.actuators.redfish.gpus import requested_limit_w
from wattkeep.model.errors import DeviceError
from wattkeep.system.redfish.http import Reply, dig
from wattkeep.system.redfish.session import Session

_TRIES = 4
_PRECONDITIONS = {412: "HTTP 412: the ETag was stale", 428: "HTTP 428: the BMC wanted an ETag"}
_FAILED_TASKS = ("Exception", "Killed", "Cancelled")
_POLL_S = (0.05, 1.0)


def check_writable(path: str, metrics: Reply, state: GpuState) -> None:
    kind = str(dig(metrics.body, "@odata.type"))
    if path.rstrip("/").lower().endswith("/power") or kind.startswith("#Power."):
        raise DeviceError("its link leads to the Power resource, which is never written")
    if dig(metrics.body, "PowerLimitWatts", "ControlMode") == "Disabled":
        raise DeviceError("its limit is switched off; set the ControlMode to Automatic")
    if not isinstance(dig(metrics.body, "PowerLimitWatts"), dict):
        raise DeviceError("the BMC offers no limit for it; update the firmware, or use NVML")
    if (state.min_w or 0) > (state.max_w or math.inf):
        raise DeviceError("the BMC gives it a minimum above its maximum; reset the BMC")


def within_range(limit_w: int, state: GpuState) -> int:
    limit_w = max(limit_w, math.ceil(state.min_w or 1))
    return min(limit_w, math.floor(state.max_w)) if state.max_w else limit_w


class LimitWriter:
    """For one BMC. It learns whether that BMC's ETags are of any use."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._takes_any_etag: bool | None = None

    async def write(self, path: str, metrics: Reply, limit_w: int) -> list[str]:
        """`metrics` is a fresh reply from `path`. Returns what was overcome."""
        session, notes = self._session, []
        body = {"PowerLimitWatts": {"SetPoint": limit_w}}
        for attempt in range(_TRIES):
            if self._takes_any_etag:
                headers = {"If-Match": "*"}
            else:
                if attempt:
                    metrics = await session.send("GET", path)
                    metrics.check()
                etag = metrics.headers.get("ETag") or dig(metrics.body, "@odata.etag")
                headers = {"If-Match": etag} if isinstance(etag, str) else {}
            reply = await session.send("PATCH", path, headers, body)
            if reply.status not in _PRECONDITIONS:
                break
            notes.append(_PRECONDITIONS[reply.status])
            if self._takes_any_etag:
                self._takes_any_etag = False
            elif self._takes_any_etag is None and reply.status == 412:
                # An ETag that covers the readings never holds still. A limit is absolute, so it
                # is right whatever else has changed.
                self._takes_any_etag = True
        if notes and self._takes_any_etag:
            notes.append("this BMC's limits are now written with If-Match: *")
        return list(dict.fromkeys([*notes, *await _confirm(session, path, reply, limit_w)]))


async def _confirm(session: Session, path: str, reply: Reply, limit_w: int) -> list[str]:
    """Raises DeviceError if the write was not taken."""
    if reply.status == 202:
        reply = await _outcome(session, reply)
    reply.check()
    if not (said := ", ".join(reply.complaints)):
        return []
    found = await session.get(path)
    if (requested_limit_w(found) or dig(found, "PowerLimitWatts", "SetPoint")) != limit_w:
        raise DeviceError(f"the BMC did not apply {limit_w} W, and said {said}")
    return [f"the BMC applied the limit, but said {said}"]


async def _outcome(session: Session, reply: Reply) -> Reply:
    """Follows a task by its monitor or its own resource. With neither, read-back must tell."""
    monitor = reply.headers.get("Location") or dig(reply.body, "@odata.id")
    while isinstance(monitor, str):
        state = dig(reply.body, "TaskState")
        if state in _FAILED_TASKS:
            said = "".join(f" {name}" for name in reply.complaints)
            raise DeviceError(f"the BMC's task ended as {state}{said}; see the BMC's log")
        if state == "Completed" or (state is None and reply.status != 202):
            break
        await asyncio.sleep(min(max(reply.retry_after_s, _POLL_S[0]), _POLL_S[1]))
        reply = await session.send("GET", monitor)
    return reply
