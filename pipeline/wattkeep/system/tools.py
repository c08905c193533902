"""Runs a program that speaks for a device, so that its failures are the device's."""

from collections.abc import Sequence
from pathlib import Path

from wattkeep.model.errors import DeviceError, os_cause
from wattkeep.model.names import printable
from wattkeep.system.programs import run_program


async def run_tool(command: Sequence[str], folder: Path, timeout_s: float) -> tuple[int, str, str]:
    """Its exit status, its output, and the last line of its errors. Raises DeviceError."""
    try:
        done = await run_program(command, folder, timeout_s)
    except TimeoutError:
        raise DeviceError(f"{command[0]} did not end within {timeout_s:g} s") from None
    except OSError as error:
        raise DeviceError(
            f"{command[0]}: {os_cause(error)}; install it, or correct its name"
        ) from None
    said, errors = (each.decode(errors="replace") for each in (done.stdout, done.stderr))
    return done.returncode, said, printable(errors.strip().rpartition("\n")[2][:200])
