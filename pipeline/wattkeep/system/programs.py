"""Runs another program under a time limit."""

import asyncio
import os
import shutil
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, CompletedProcess


def is_program(name: str, folder: Path) -> bool:
    """Whether it is on the PATH, or is a path from `folder` that may be run."""
    return bool(shutil.which(folder / name if "/" in name else name))


async def run_program(
    command: Sequence[str], folder: Path, timeout_s: float, stdin: bytes | None = None
) -> CompletedProcess[bytes]:
    """A program that is given `stdin` has its output discarded. Raises OSError or TimeoutError."""
    given, output = (DEVNULL, PIPE) if stdin is None else (PIPE, DEVNULL)
    process = await asyncio.create_subprocess_exec(
        *command, cwd=folder, stdin=given, stdout=output, stderr=output, start_new_session=True
    )
    try:
        async with asyncio.timeout(timeout_s):
            stdout, stderr = await process.communicate(stdin)
    except BaseException:
        # Kill the whole group, or the children of a script would pile up.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        raise
    return CompletedProcess(command, await process.wait(), stdout, stderr)
