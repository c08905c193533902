"""Records a GPU's power with nvidia-smi: a witness that shares no code with the filler."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.model.errors import RunError

_INTERVAL_MS = 5
"""The sensor has a new reading every 100 ms or so. Rows this close say when it came."""


@contextmanager
def recording_power(gpu_uuid: str, file: Path) -> Iterator[None]:
    """Log to `file` during the block, as CSV that `wattkeep replay` reads. Raises RunError."""
    command = ["nvidia-smi", f"--id=GPU-{gpu_uuid}", f"--loop-ms={_INTERVAL_MS}", "--format=csv"]
    command.append("--query-gpu=timestamp,index,power.draw.instant")
    with file.open("wb") as output:
        try:
            process = subprocess.Popen(command, stdout=output, env=os.environ | {"TZ": "UTC"})
        except FileNotFoundError:
            raise RunError("nvidia-smi is not found; put it on the PATH") from None
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def read_power_log(file: Path) -> tuple[F64, F64]:
    """Unix times and watts. Raises RunError."""
    lines = file.read_text().splitlines()
    rows = [line.split(", ") for line in lines if line.endswith(" W")]
    if not rows:
        said = lines[-1] if lines else "nothing"
        raise RunError(f"nvidia-smi gave no instant power, and said {said}; upgrade the driver")
    times = [datetime.strptime(row[0], "%Y/%m/%d %H:%M:%S.%f").replace(tzinfo=UTC) for row in rows]
    watts = [float(row[2].removesuffix(" W")) for row in rows]
    return np.array([each.timestamp() for each in times]), np.array(watts)
