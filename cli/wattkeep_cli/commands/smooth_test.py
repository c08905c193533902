"""`wattkeep smooth-test`."""

import sys
from functools import partial
from typing import Annotated

import typer

from wattkeep.model.errors import InputError, RunError
from wattkeep_cli.options import Json, PlotFolder, seconds, watts

_WAITS = ("50ms", "250ms", "1s", "5s")
_WAIT_RANGE_S = 0.01, 60.0


def smooth_test(
    floor: Annotated[
        str | None,
        typer.Option(metavar="POWER", help="The floor to hold. By default 2/3 of the GPU's limit."),
    ] = None,
    wait: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DURATION",
            help=f"A wait to try, as a third of each step. By default {', '.join(_WAITS)}.",
        ),
    ] = None,
    duration: Annotated[
        str,
        typer.Option(
            "--duration", metavar="DURATION", help="How long to train each time; 3 steps at least."
        ),
    ] = "20s",
    out: PlotFolder = None,
    as_json: Json = False,
) -> None:
    """Measure a transformer's power swing and step time on this GPU, with and without filling.

    It changes no setting of the GPU and needs no root. It exits 1 if a target is missed.

    Example: wattkeep smooth-test --floor 450W --wait 250ms
    """
    from wattkeep.store.folder import new_run_folder
    from wattkeep.training.smooth_test.gpu import current_gpu
    from wattkeep_cli.output.answers import keep_answer, print_answer
    from wattkeep_sinks.views.plans.smooth_test import smooth_test_answer

    waits_s = sorted({round(seconds("--wait", each), 3) for each in wait or _WAITS})
    if not _WAIT_RANGE_S[0] <= waits_s[0] <= waits_s[-1] <= _WAIT_RANGE_S[1]:
        raise InputError("--wait: it must be from 10ms to 60s; check its unit")
    duration_s = seconds("--duration", duration)
    asked_w = None if floor is None else watts("--floor", floor)
    gpu = current_gpu()
    floor_w = asked_w or round(gpu.limit_w * 2 / 3)
    if floor_w > gpu.limit_w:
        raise InputError(f"--floor: it is above the GPU's limit; give under {gpu.limit_w:g}W")

    from wattkeep.training.smooth_test.trials import run_trials

    with new_run_folder(out, "smooth-test") as folder:
        with folder.writing() as draft:
            announce = partial(print, file=sys.stderr)
            trials = run_trials(gpu, floor_w, waits_s, duration_s, draft, announce)
        answer, figures = smooth_test_answer(gpu.name, gpu.limit_w, trials)
        whole = keep_answer(folder, answer, figures)
    print_answer(answer, whole, as_json)
    if not figures["ok"]:
        raise RunError(answer.verdict.text)
