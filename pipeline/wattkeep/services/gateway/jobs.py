"""Keeps the gateway's list of jobs fresh. A refresh that fails leaves the last list in force."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dateutil.tz import tzlocal

from wattkeep.ingest.framing.gpu_jobs import JobList
from wattkeep.ingest.inventory.jobs import SQUEUE_COMMAND, JobRecord, read_job_file, read_jobs
from wattkeep.ingest.inventory.jobs.slurm_json import SQUEUE_JSON_COMMAND
from wattkeep.model.errors import InputError
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.schema.deployment.file import Deployment
from wattkeep.services.gateway.intake import GatewayIntake
from wattkeep.system.programs import is_program, run_program

log = logging.getLogger(__name__)

_PATIENCE_S = 10.0
_SINFO_COMMAND = ("sinfo", "--all", "--noheader", "--format=%G")


class JobSource:
    def __init__(self, deployment: Deployment) -> None:
        self._config = config = deployment.gateway.jobs
        self._folder = Path(deployment.folder or "").absolute()
        self._command = SQUEUE_COMMAND if config.scheduler else config.command or ()
        key = "file" if config.file else "scheduler" if config.scheduler else "command"
        self._place = deployment.document.place(("gateway", "jobs", key))
        self._has_gres: bool | None = None
        self._lacks_json = False

    async def start(self, intake: GatewayIntake) -> None:
        """Raises InputError for a wrong file or program. A scheduler that is down is no error."""
        if self._command:
            program = self._command[0]
            if not is_program(program, self._folder):
                raise InputError(f'{self._place}: there is no program "{program}"; give its path')
            await self.refresh(intake)
            return
        try:
            intake.jobs = JobList(await self._read())
        except InputError as error:
            raise InputError(f"{self._place}: {error}") from None

    async def follow(self, intake: GatewayIntake) -> None:
        while True:
            await asyncio.sleep(self._config.refresh_s)
            await self.refresh(intake)

    async def refresh(self, intake: GatewayIntake) -> None:
        before = intake.jobs
        try:
            intake.jobs = JobList(await self._read())
        except InputError as error:
            cause = str(error).splitlines()[0][:300]
            summary = f"The list of jobs cannot be refreshed, so the last one stands: {cause}"
            trouble = Condition("jobs-stale", "jobs", Severity.WARNING, summary)
            intake.jobs = JobList(before.records, (trouble,))
            if not before.trouble:
                log.warning("%r", summary)
        else:
            if before.trouble:
                log.warning("the list of jobs is fresh again")

    async def _read(self) -> list[JobRecord]:
        # In threads, because a long list or a slow file system must not delay a tick.
        if self._config.file:
            return await asyncio.to_thread(read_job_file, self._folder / self._config.file)
        if self._config.scheduler:
            return await self._ask_slurm()
        return await self._jobs_from(self._command)

    async def _ask_slurm(self) -> list[JobRecord]:
        if self._has_gres is None:
            # Without an answer, the list's own jobs have to show it.
            with suppress(InputError):
                self._has_gres = "gpu" in await self._run(_SINFO_COMMAND)
        try:
            return await self._jobs_from(SQUEUE_JSON_COMMAND)
        except InputError as error:
            # A Slurm that was built without JSON still has its table, which names no GPU's index.
            records = await self._jobs_from(SQUEUE_COMMAND)
            if not self._lacks_json:
                log.warning(
                    "jobs come from squeue's table, without their GPUs' indices: %r",
                    str(error)[:300],
                )
            self._lacks_json = True
            return records

    async def _jobs_from(self, command: Sequence[str]) -> list[JobRecord]:
        text, has_gres = await self._run(command), bool(self._has_gres)
        return await asyncio.to_thread(read_jobs, text, command[0], tzlocal(), None, has_gres)

    async def _run(self, command: Sequence[str]) -> str:
        program, timeout_s = command[0], max(_PATIENCE_S, self._config.refresh_s)
        try:
            done = await run_program(command, self._folder, timeout_s)
        except TimeoutError:
            raise InputError(f"{program} did not finish within {timeout_s:g} s") from None
        except OSError as error:
            raise InputError(f"{program}: {(error.strerror or 'cannot run').lower()}") from None
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise InputError(f"{program} exited with {done.returncode}: {said}")
        return done.stdout.decode(errors="replace")
