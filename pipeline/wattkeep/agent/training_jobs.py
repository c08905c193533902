"""The socket at which this host's training jobs take their floors and tell of their progress.

Any local user may speak there, so nothing that is said moves a limit. A floor is answered only for
a GPU that is enforced, and holds for as long as its lease.
"""

import asyncio
import fcntl
import logging
import os
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec

from wattkeep.agent.gpu import Problem
from wattkeep.agent.host_controller import HostController
from wattkeep.agent.targets import Targets
from wattkeep.agent.telemetry import training_line
from wattkeep.model.errors import os_cause
from wattkeep.model.job_socket import EXCHANGE_S, LONGEST_LINE, FloorOrder, JobNote

log = logging.getLogger(__name__)

_GONE_S = 5.0
_SEND_EVERY_S = 3.0
_NOTE_WITHIN_S = 1.0
_MOST_AT_ONCE = 64
_HELD_SHARE = 0.9


class TrainingJobs:
    def __init__(
        self,
        controller: HostController,
        targets: Targets,
        lapse_s: float,
        send: Callable[[Iterable[str]], None],
    ) -> None:
        self.controller, self._targets, self._lapse_s = controller, targets, lapse_s
        self._notes: dict[int, tuple[JobNote, float]] = {}
        self._send, self._sent_at = send, dict[int, float]()
        self._talking = 0

    async def serve(self, path: Path) -> None:
        """Until cancelled. Caps do not need the socket, so a failure is only logged."""
        with ExitStack() as stack:
            try:
                _claim(path, stack)
                server = await asyncio.start_unix_server(self._talk, path, limit=LONGEST_LINE)
                stack.enter_context(closing(server))
                await asyncio.to_thread(path.chmod, 0o666)
            except OSError as error:
                is_taken = isinstance(error, BlockingIOError)
                cause = "another agent listens there" if is_taken else os_cause(error)
                level = logging.WARNING if self.controller.enforcing else logging.DEBUG
                log.log(
                    level, "Training jobs get no floors: %s: %s; set agent.job_socket", path, cause
                )
            await asyncio.Event().wait()

    def amend(self, problems: dict[Problem, str], index: int, now: float) -> None:
        """Hardware needs no floor of its own where a job holds one."""
        note = self._note_of(index, now)
        if note is None or problems.pop(Problem.FLOOR_UNSUPPORTED, None) is None:
            return
        floor_w = self.controller.target(index).floor_w
        if note.fault:
            problems[Problem.FLOOR_UNSUPPORTED] = f"its job cannot fill: {note.fault}"
        elif note.held_w is not None and note.held_w < _HELD_SHARE * floor_w:
            problems[Problem.FLOOR_UNSUPPORTED] = (
                f"its job holds {note.held_w:.0f} W of {floor_w} W"
            )

    def _note_of(self, index: int, now: float) -> JobNote | None:
        """If its job is still there."""
        note, at = self._notes.get(index, (None, now))
        return note if now < at + _GONE_S else None

    async def _talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._talking += 1
        try:
            with closing(writer), suppress(OSError, ValueError, RecursionError):
                if self._talking <= _MOST_AT_ONCE:
                    line = await asyncio.wait_for(reader.readline(), _NOTE_WITHIN_S)
                    order = self._answer(msgspec.json.decode(line, type=JobNote), time.monotonic())
                    writer.write(msgspec.json.encode(order) + b"\n")
        finally:
            self._talking -= 1

    def _answer(self, note: JobNote, now: float) -> FloorOrder:
        controller, host = self.controller, self.controller.host
        states = (gpu.state for gpu in controller.gpus if gpu.state)
        index = next((each.index for each in states if each.identity == note.gpu), None)
        if index is None:
            return FloorOrder()
        if (last := self._note_of(index, now)) is None:
            log.info("%s/%d: a training job has attached", host.name, index)
        self._notes[index] = note, now
        if (
            not last
            or last.saved_at != note.saved_at
            or now >= self._sent_at[index] + _SEND_EVERY_S
        ):
            self._send([training_line(host.name, index, note, time.time_ns())])
            self._sent_at[index] = now
        if not controller.enforcing:
            return FloorOrder()
        # A floor that is lapsing falls a little with each answer, and stands until the next.
        left_s = self._targets.lease_left_s(host, index, now)
        until_zero_s = max(left_s + self._lapse_s, 0)
        lease_s = min(max(left_s, 2 * EXCHANGE_S), until_zero_s)
        rate = self._targets.stop_ramp_w_per_s(host)
        return FloorOrder(controller.target(index).floor_w, lease_s, until_zero_s - lease_s, rate)


def _claim(path: Path, stack: ExitStack) -> None:
    """A second listener would unlink the first one's socket."""
    if not path.parent.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.parent.chmod(0o755)
    lock = os.open(f"{path}.lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    stack.callback(os.close, lock)
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
