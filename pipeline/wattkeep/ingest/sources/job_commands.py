"""Lists of jobs that a program prints: Slurm's own, or one that the operator names."""

import asyncio
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dateutil.tz import tzlocal

from wattkeep.ingest.inventory.jobs import SQUEUE_COMMAND, JobRecord, read_jobs
from wattkeep.ingest.inventory.jobs.slurm_json import SQUEUE_JSON_COMMAND
from wattkeep.model.errors import InputError
from wattkeep.system.programs import run_program

log = logging.getLogger(__name__)

_SINFO_COMMAND = ("sinfo", "--all", "--noheader", "--format=%G")


class JobCommands:
    """Each method raises InputError."""

    def __init__(self, folder: Path, timeout_s: float) -> None:
        self._folder, self._timeout_s = folder, timeout_s
        self._has_gres: bool | None = None
        self._lacks_json = False

    async def ask_slurm(self) -> list[JobRecord]:
        if self._has_gres is None:
            # Without an answer, the list's own jobs have to show it.
            with suppress(InputError):
                self._has_gres = "gpu" in await self.run(_SINFO_COMMAND)
        try:
            return await self.ask(SQUEUE_JSON_COMMAND, bool(self._has_gres))
        except InputError as error:
            # A Slurm that was built without JSON still has its table, which names no GPU's index.
            records = await self.ask(SQUEUE_COMMAND, bool(self._has_gres))
            if not self._lacks_json:
                log.warning("jobs come from squeue's table, with no indices: %r", str(error)[:300])
            self._lacks_json = True
            return records

    async def slurm_keeps_jobs_private(self) -> bool:
        config = await self.run(("scontrol", "show", "config"))
        return bool(re.search(r"^PrivateData\s*=.*\bjobs\b", config, re.MULTILINE))

    async def ask(self, command: Sequence[str], has_gres: bool = False) -> list[JobRecord]:
        text = await self.run(command)
        # In a thread, because a long list must not delay a tick.
        return await asyncio.to_thread(read_jobs, text, command[0], tzlocal(), None, has_gres)

    async def run(self, command: Sequence[str]) -> str:
        """What it prints."""
        program = command[0]
        try:
            done = await run_program(command, self._folder, self._timeout_s)
        except TimeoutError:
            raise InputError(f"{program} did not finish within {self._timeout_s:g} s") from None
        except OSError as error:
            raise InputError(f"{program}: {(error.strerror or 'cannot run').lower()}") from None
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise InputError(f"{program} exited with {done.returncode}: {said}")
        return done.stdout.decode(errors="replace")
