"""Slurm, through its own commands, as an operator.

Nodes are closed by one reservation, and a requeued job is held back by its start time. Both lapse
by themselves, and neither touches a drain or a hold of the operator's. A job's mark stands at the
end of its AdminComment.
"""

import asyncio
import math
import re
import time
from collections import defaultdict
from collections.abc import Mapping

from wattkeep.agent.actuators.jobs.protocol import MARK, Mark, Phase, SchedulerState, SeenJob
from wattkeep.ingest.inventory.jobs.slurm_json import SQUEUE_JSON_COMMAND, QueueEntry, read_queue
from wattkeep.ingest.sources.job_commands import JobCommands
from wattkeep.model.errors import InputError
from wattkeep.model.jobs import ShedMethod
from wattkeep.schema.host_ranges import expand_hosts

RESERVATION = "wattkeep"
_RESERVED_NODES = re.compile(
    rf"^ReservationName={RESERVATION} .*? Nodes=(\S+) .* State=ACTIVE", re.M
)
_STATES = frozenset({"RUNNING", "SUSPENDED", "PENDING", "COMPLETING"})
_REQUEUE_WAIT_S = 180


class SlurmActuator:
    name = "Slurm"

    def __init__(self, commands: JobCommands, signal: str) -> None:
        self._commands, self._signal = commands, signal
        self._entries: dict[str, QueueEntry] = {}
        self._reserved_until, self._has_reservation, self._is_reserved = 0.0, False, False

    async def read(self) -> SchedulerState:
        run = self._commands.run
        nodes = await run(("sinfo", "--all", "--noheader", "--format=%N"))
        reservations = await run(("scontrol", "--oneliner", "show", "reservation"))
        queue = await asyncio.to_thread(
            read_queue, await run(SQUEUE_JSON_COMMAND), "squeue", _STATES
        )
        self._has_reservation = f"\nReservationName={RESERVATION} " in f"\n{reservations}"
        reserved = _RESERVED_NODES.search(reservations)
        self._is_reserved = reserved is not None
        # One that another process made is left to lapse, or is renewed at once.
        until = max(self._reserved_until, time.time() + 1)
        parts: dict[str, list[QueueEntry]] = defaultdict(list)
        for entry in sorted(queue, key=lambda each: each.job.id):
            parts[entry.job.whole_id].append(entry)
        self._entries = {own[0].job.full_name: own[0] for own in parts.values()}
        jobs = [
            SeenJob(
                own[0].job.full_name,
                {host for each in own for host in expand_hosts(each.job.hosts)},
                "RUNNING" in own[0].states,
                Mark.found_in(own[0].admin_comment),
                part_names=[each.job.full_name for each in own],
            )
            for own in parts.values()
        ]
        return SchedulerState(
            {node for line in nodes.split() for node in expand_hosts(line)},
            dict.fromkeys(expand_hosts(reserved[1]) if reserved else (), until),
            [each for each in jobs if each.is_running or each.mark],
        )

    async def close_nodes(self, until: Mapping[str, float]) -> None:
        name = f"ReservationName={RESERVATION}"
        # One that has ended stays listed for a while, and cannot be renewed.
        if self._has_reservation and not (until and self._is_reserved):
            await self._scontrol("delete", name)
        if not until:
            return
        end_s, nodes = max(until.values()), ",".join(sorted(until))
        terms = name, f"Nodes={nodes}", f"EndTime={_from_now(end_s)}"
        if self._is_reserved:
            await self._scontrol("update", *terms)
        else:
            own = "StartTime=now", "Users=root", "Flags=IGNORE_JOBS,OVERLAP"
            await self._scontrol("create", "reservation", *terms, *own)
        self._reserved_until = end_s

    async def warn(self, job: str, method: ShedMethod, mark: Mark) -> None:
        entry = self._entries[job]
        if method is not ShedMethod.SUSPEND and not entry.may_requeue:
            raise InputError("it is no batch job, or was submitted with --no-requeue")
        await self.set_mark(job, mark)
        await self._commands.run(
            ("scancel", "--full", f"--signal={self._signal}", entry.job.whole_id)
        )

    async def stop(self, job: str, method: ShedMethod) -> None:
        verb = "suspend" if method is ShedMethod.SUSPEND else "requeue"
        await self._scontrol(verb, self._entries[job].job.whole_id)

    async def set_mark(self, job: str, mark: Mark) -> None:
        entry = self._entries[job]
        if mark.phase is Phase.STOPPED and _is_ours_to_start(entry):
            await self._update(entry, f"StartTime={_from_now(mark.until)}")
        comment = f"{MARK.sub('', entry.admin_comment)} {mark}".strip()
        await self._update(entry, f"AdminComment={comment}")

    async def release(self, job: str, resume: bool) -> None:
        entry = self._entries[job]
        if resume and "SUSPENDED" in entry.states:
            await self._scontrol("resume", entry.job.whole_id)
        elif resume and _is_ours_to_start(entry):
            await self._update(entry, "StartTime=now")
        await self._update(entry, f"AdminComment={MARK.sub('', entry.admin_comment)}")

    async def _update(self, entry: QueueEntry, change: str) -> None:
        await self._scontrol("update", f"JobId={entry.job.whole_id}", change)

    async def _scontrol(self, *words: str) -> None:
        await self._commands.run(("scontrol", *words))


def _is_ours_to_start(entry: QueueEntry) -> bool:
    """A start time beyond its mark's, and beyond Slurm's wait after a requeue, is an operator's."""
    mark = Mark.found_in(entry.admin_comment)
    latest = max(mark.until if mark else 0, time.time()) + _REQUEUE_WAIT_S
    return "SUSPENDED" not in entry.states and entry.eligible <= latest


def _from_now(unix_s: float) -> str:
    """Slurm reads dates in the local zone, where one hour a year is ambiguous."""
    return f"now+{max(math.ceil(unix_s - time.time()), 1)}"
