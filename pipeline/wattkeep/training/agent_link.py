"""The job's end of the socket to its host's agent, which may be absent, or come and go."""

import json
import math
import socket
from dataclasses import asdict, fields

from wattkeep.model.job_socket import LONGEST_LINE, FloorOrder, JobNote

_TIMEOUT_S = 1.0


def ask_agent(path: str, note: JobNote) -> FloorOrder | None:
    """None if no agent answers. It connects anew each time, so a forked worker holds no socket."""
    try:
        with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as answers:
            link.settimeout(_TIMEOUT_S)
            link.connect(path)
            link.sendall(json.dumps(asdict(note)).encode() + b"\n", socket.MSG_NOSIGNAL)
            answer = json.loads(answers.readline(LONGEST_LINE))
        given = {
            x.name: float(answer[x.name])
            for x in fields(FloorOrder)
            if answer.get(x.name) is not None
        }
    except (OSError, ValueError, TypeError, AttributeError):
        return None
    return FloorOrder(**given) if all(0 <= each < math.inf for each in given.values()) else None
