"""`wattkeep plan gradients`."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import InputError, quoted
from wattkeep_cli.options import Json, PlotFolder, seconds, watts

if TYPE_CHECKING:
    from wattkeep.model.arrays import F64
    from wattkeep.store.reading import Run

_BYTES = {"": 1, "B": 1, "kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}
_BYTES |= {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
_BITS_PER_S = {
    f"{p}{u}": f for p, f in (("M", 1e6), ("G", 1e9), ("T", 1e12)) for u in ("", "bps", "b/s")
}


def plan_gradients(
    model_size: Annotated[
        str,
        typer.Option(
            "--model-size",
            "--size",
            metavar="SIZE",
            help="One gradient in 32-bit values, like 50MB.",
        ),
    ],
    run: Annotated[
        Path | None,
        typer.Argument(metavar="RUN", help="A run, for its GPUs, their links and their health."),
    ] = None,
    senders: Annotated[
        int | None,
        typer.Option(metavar="COUNT", min=1, max=10**7, help="With no run. By default 8."),
    ] = None,
    link: Annotated[
        str | None,
        typer.Option(metavar="RATE", help="Of a healthy sender. By default the run's, or 100Gbps."),
    ] = None,
    bandwidth: Annotated[
        str | None, typer.Option(metavar="RATE", help="What all senders share, if less.")
    ] = None,
    round_time: Annotated[
        str, typer.Option("--round", metavar="DURATION", help="What a round may take.")
    ] = "100ms",
    max_age: Annotated[
        str, typer.Option(metavar="DURATION", help="How late an update may be.")
    ] = "10ms",
    sender_power: Annotated[
        str | None,
        typer.Option(
            metavar="POWER", help="GPU and NIC. By default the GPU's limit, or 700W, and 50W."
        ),
    ] = None,
    bit_energy: Annotated[
        float,
        typer.Option(metavar="PICOJOULES", min=0, max=1e6, help="What it takes to send one bit."),
    ] = 5.0,
    out: PlotFolder = None,
    as_json: Json = False,
) -> None:
    """Recommend how to compress gradients, and give the bytes, time and energy of a round.

    Example: wattkeep plan gradients runs/monday --model-size 28GB
    """
    import numpy as np

    from wattkeep.planning.gradients.rounds import Senders
    from wattkeep.store.folder import new_run_folder
    from wattkeep.store.reading import open_run
    from wattkeep_cli.output.answers import keep_answer, print_answer
    from wattkeep_sinks.views.plans.gradients import plan_rounds

    values = math.ceil(_amount("--model-size", model_size, _BYTES, "50MB") / 4)
    link_bps = None if link is None else _amount("--link", link, _BITS_PER_S, "400Gbps")
    total_bps = (
        math.inf if bandwidth is None else _amount("--bandwidth", bandwidth, _BITS_PER_S, "1Tbps")
    )
    target_s = seconds("--round", round_time)
    max_age_s = seconds("--max-age", max_age)
    if run and senders:
        raise InputError("--senders: a run has its own; give one or the other")
    opened = open_run(run) if run else None
    if opened:
        links = _links_of(opened, link_bps)
        said = (
            f"Each NIC of the {opened.origin} run has the least that its rack's worst NIC ever had."
        )
    else:
        links, said = np.full(senders or 8, link_bps or 100e9), "Every link is healthy."
    platform = opened.platform if opened else None
    power_w = (platform.max_cap if platform else 700) + 50
    if sender_power is not None:
        power_w = watts("--sender-power", sender_power)
    with new_run_folder(out, "plan gradients") as folder:
        group = Senders(links, total_bps, power_w, bit_energy * 1e-12, max_age_s)
        answer, figures = plan_rounds(values, group, target_s, said)
        whole = keep_answer(folder, answer, figures)
    print_answer(answer, whole, as_json)


def _links_of(run: Run, link_bps: float | None) -> F64:
    import numpy as np

    if not (networks := [each for each in run.site.networks if each.racks and not each.loose]):
        raise InputError(f"{run.path}: its site has no fabric; leave the run out, and give --link")
    worst = run.table("rack_capacity").groupby("rack")["capacity"].min()
    return np.concatenate(
        [
            np.repeat(worst.reindex(each.racks, fill_value=1).to_numpy(np.float64), each.rack_nics)
            * (link_bps or each.planes * each.port_gbps * 1e9)
            for each in networks
        ]
    )


def _amount(flag: str, text: str, units: dict[str, float], example: str) -> float:
    match = re.fullmatch(r"\s*([0-9]{1,15}(?:\.[0-9]{1,9})?)\s*([A-Za-z/]*)\s*", text)
    if not (match and match[2] in units and 0 < float(match[1]) * units[match[2]] < 1e18):
        raise InputError(
            f"{flag}: {quoted(text)} is not an amount above zero; write it like {example}"
        )
    return float(match[1]) * units[match[2]]
