"""Keeps the gateway's list of jobs fresh. A source that fails leaves its last list in force."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from wattkeep.ingest.framing.gpu_jobs import JobList
from wattkeep.ingest.inventory.jobs import JobRecord, read_job_file
from wattkeep.ingest.sources.job_commands import JobCommands
from wattkeep.ingest.sources.kubernetes.jobs import KubernetesJobs
from wattkeep.model.errors import InputError
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.system.programs import is_program

log = logging.getLogger(__name__)

_PATIENCE_S = 10.0


class HoldsJobs(Protocol):
    jobs: JobList


class JobSource:
    """All that the deployment names. Each goes by its key there."""

    def __init__(self, deployment: Deployment) -> None:
        """Nothing is contacted. Raises InputError."""
        self._config = config = deployment.gateway.jobs
        self._folder = folder = Path(deployment.folder or "").absolute()
        self._document = deployment.document
        self.commands = commands = JobCommands(folder, max(_PATIENCE_S, config.refresh_s))
        self._readers: dict[str, Callable[[], Awaitable[list[JobRecord]]]] = {}
        if config.scheduler:
            self._readers["scheduler"] = commands.ask_slurm
        if config.command:
            self._readers["command"] = partial(commands.ask, config.command)
        if config.file:
            self._readers["file"] = partial(asyncio.to_thread, read_job_file, folder / config.file)
        if config.kubernetes:
            self._readers["kubernetes"] = KubernetesJobs(
                config.kubernetes, self._place("kubernetes")
            ).read
        self._records: dict[str, list[JobRecord]] = {}
        self._causes: dict[str, str] = {}

    def _place(self, key: str) -> str:
        return self._document.place(("gateway", "jobs", key))

    async def start(self, intake: HoldsJobs) -> None:
        """Raises InputError for a wrong file or program. A scheduler that is down is no error."""
        config = self._config
        programs = {
            "scheduler": config.scheduler and "squeue",
            "command": config.command and config.command[0],
        }
        for key, program in programs.items():
            if program and not is_program(program, self._folder):
                raise InputError(
                    f'{self._place(key)}: there is no program "{program}"; give its path'
                )
        if config.file:
            try:
                await self._readers["file"]()
            except InputError as error:
                raise InputError(f"{self._place('file')}: {error}") from None
        await self.refresh(intake)

    async def follow(self, intake: HoldsJobs) -> None:
        """Each source at its own pace, so that one which hangs delays no other."""

        async def keep_reading(key: str) -> None:
            while True:
                await asyncio.sleep(self._config.refresh_s)
                await self._read(key, intake)

        await asyncio.gather(*map(keep_reading, self._readers))

    async def refresh(self, intake: HoldsJobs) -> None:
        await asyncio.gather(*(self._read(key, intake) for key in self._readers))

    async def _read(self, key: str, intake: HoldsJobs) -> None:
        try:
            self._records[key] = await self._readers[key]()
        except InputError as error:
            cause = str(error).splitlines()[0][:300]
            if key not in self._causes:
                log.warning("%r", _stale(cause))
            self._causes[key] = cause
        else:
            if self._causes.pop(key, None):
                log.warning("the list of jobs is fresh again")
        records = [record for each in self._readers for record in self._records.get(each, ())]
        summary = _stale("; ".join(self._causes.values()))
        trouble = (Condition("jobs-stale", "jobs", Severity.WARNING, summary),)
        intake.jobs = JobList(records if self._records else None, trouble if self._causes else ())


def _stale(cause: str) -> str:
    return f"The list of jobs cannot be refreshed, so the last one stands: {cause}"
