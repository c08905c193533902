"""Readings and problems as the line protocol that the gateway reads without rules."""

import math
from collections.abc import Mapping

from wattkeep.agent.actuators.protocol import GpuState
from wattkeep.model import names
from wattkeep.model.job_socket import JobNote

_MAX_DETAIL = 500
_TAG_ESCAPES = str.maketrans({",": r"\,", " ": r"\ ", "=": r"\="})
_TEXT_ESCAPES = str.maketrans({'"': r"\"", "\\": r"\\"})


def printable(text: str) -> str:
    """Make text safe for logs and line protocol. Part of it comes from hardware or the network."""
    return names.printable(text[:_MAX_DETAIL])


def gpu_line(host: str, state: GpuState, time_ns: int) -> str | None:
    """What the hardware does not give is left out, and never sent as zero."""
    amounts = {
        "power_w": state.power_w,
        "power_limit_w": state.limit_w if state.enforced_w is None else state.enforced_w,
        "temperature_c": state.temperature_c,
    }
    fields = [
        f"{name}={float(amount)}"
        for name, amount in amounts.items()
        if amount is not None and math.isfinite(amount)
    ]
    if state.throttle is not None:
        fields.append(f"throttle={state.throttle}i")
    return f"gpu,{_tags(host, state.index)} {','.join(fields)} {time_ns}" if fields else None


def port_line(host: str, port: str, fields: Mapping[str, int], time_ns: int) -> str | None:
    tags = f"host={host.translate(_TAG_ESCAPES)},port={printable(port).translate(_TAG_ESCAPES)}"
    values = ",".join(f"{name}={value}i" for name, value in fields.items())
    return f"host_port,{tags} {values} {time_ns}" if fields else None


def training_line(host: str, index: int, note: JobNote, time_ns: int) -> str:
    amounts = {"floor_w": note.held_w, "step_s": note.step_s, "span_s": note.span_s}
    fields = "".join(f",{name}={float(each)}" for name, each in amounts.items() if each)
    return f"wattkeep_training,{_tags(host, index)} saved_at={note.saved_at}i{fields} {time_ns}"


def problem_line(host: str, index: int, problem: str, detail: str, time_ns: int) -> str:
    text = printable(detail).translate(_TEXT_ESCAPES)
    return f'wattkeep_agent,{_tags(host, index)},problem={problem} detail="{text}" {time_ns}'


def _tags(host: str, index: int) -> str:
    return f"host={host.translate(_TAG_ESCAPES)},gpu={index}"
