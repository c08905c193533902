"""What could be done about a high PUE, and what each course does to total energy.

With cooling unchanged, less IT load is a *higher* PUE and a lower bill. And a slower job runs for
longer, while the overhead goes on. So each course gives the total power, and also the total
energy for the same work.
"""

import math

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.model.messages.results import Advice
from wattkeep.model.topology.hardware import Platform
from wattkeep.model.units import format_watts
from wattkeep.schema.settings.cooling import CoolingSettings

# GPUs that draw under this multiple of idle are taken to do no work.
_BUSY = 1.5


def advise(
    tick: int,
    total_w: float,
    it_w: float,
    gpus: F64,
    draw_w: F64,
    platform: Platform | None,
    settings: CoolingSettings,
) -> Advice:
    """`gpus` and `draw_w` are for each job, and the watts for one GPU."""
    cut = settings.advice_cut
    # For each course of action: the IT watts saved, the other watts saved, and the jobs' remaining
    # speed.
    courses = {"less-overhead": (0.0, max(total_w - settings.max_pue * it_w, 0), 1.0)}
    if platform and (busy := draw_w > _BUSY * platform.idle).any():
        gpus, draw_w = gpus[busy], draw_w[busy]
        cap_w = np.minimum(np.maximum(draw_w * (1 - cut), platform.min_cap), draw_w)
        speed = float(gpus @ platform.speed(cap_w) / (gpus @ platform.speed(draw_w)))
        courses["lower-caps"] = float(gpus @ (draw_w - cap_w)), 0.0, speed
        courses["fewer-senders"] = float(cut * gpus @ (draw_w - platform.idle)), 0.0, 1 - cut
    it_saved_w, other_saved_w, speeds = np.array(list(courses.values())).T
    after_w = total_w - it_saved_w - other_saved_w
    pue = after_w / np.where(it_w > it_saved_w, it_w - it_saved_w, np.nan)
    columns = after_w, total_w - after_w, pue, speeds, after_w / total_w / speeds - 1
    return Advice(tick, tuple(courses), total_w / it_w, *np.array(columns, np.float32))


def in_words(advice: Advice, settings: CoolingSettings) -> str:
    names = {
        "less-overhead": "Less cooling and other overhead",
        "lower-caps": f"Caps {settings.advice_cut:.0%} under the present draw",
        "fewer-senders": f"{settings.advice_cut:.0%} fewer senders",
    }
    return " ".join(
        f"{names[action]}: {format_watts(advice.saved_w.item(i))} less in total, "
        f"{advice.energy_change[i]:+.1%} total energy for the same work"
        + ("." if math.isnan(advice.pue[i]) else f", PUE {advice.pue[i]:.2f}.")
        for i, action in enumerate(advice.action)
    )
