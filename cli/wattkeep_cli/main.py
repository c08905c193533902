"""The entry point. Commands import what is heavy inside themselves, so that help is quick."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from wattkeep.model.errors import InputError, RunError
from wattkeep_cli.commands.agent import agent
from wattkeep_cli.commands.alerts_test import alerts_test
from wattkeep_cli.commands.check.command import check
from wattkeep_cli.commands.compare import compare
from wattkeep_cli.commands.compliance import compliance
from wattkeep_cli.commands.control.commands import freeze, reload, resume
from wattkeep_cli.commands.control.grid import curtail, openadr
from wattkeep_cli.commands.control.quiet import acknowledge, maintenance, silence
from wattkeep_cli.commands.control.status import status
from wattkeep_cli.commands.dashboard import dashboard
from wattkeep_cli.commands.examples import examples
from wattkeep_cli.commands.explain import explain
from wattkeep_cli.commands.fabric.cables import fabric_import
from wattkeep_cli.commands.fabric.paths import fabric_paths
from wattkeep_cli.commands.fabric.ports import fabric_agent, fabric_restore, fabric_status
from wattkeep_cli.commands.gateway import gateway
from wattkeep_cli.commands.generate import generate
from wattkeep_cli.commands.init import init
from wattkeep_cli.commands.keys import keys_new
from wattkeep_cli.commands.plan.gradients import plan_gradients
from wattkeep_cli.commands.plan.headroom import plan_headroom
from wattkeep_cli.commands.plan.provision import plan_provision
from wattkeep_cli.commands.plan.spares import plan_spares
from wattkeep_cli.commands.record import record
from wattkeep_cli.commands.replay.command import replay
from wattkeep_cli.commands.report import report_curtailment, report_savings
from wattkeep_cli.commands.run import run
from wattkeep_cli.commands.schedule.live import schedule_agent, schedule_release, schedule_serve
from wattkeep_cli.commands.schedule.run import schedule_run
from wattkeep_cli.commands.schedule.train import schedule_train
from wattkeep_cli.commands.simulate import simulate
from wattkeep_cli.commands.site_import import site_import
from wattkeep_cli.commands.smooth_test import smooth_test
from wattkeep_cli.commands.worker import worker
from wattkeep_cli.output.logs import logs_json

_EMBEDDED, _DEPLOYED, _SET_UP = "With no server", "On Kafka", "Set-up and planning"

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _add(panel: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _add_group(panel: str, name: str, purpose: str, **commands: Callable[..., None]) -> None:
    """A group's example is that of its first command."""
    example = (next(iter(commands.values())).__doc__ or "").strip().rpartition("\n")[2].strip()
    group = typer.Typer(no_args_is_help=True, help=f"{purpose}\n\n{example}")
    for word, command in commands.items():
        group.command(word)(command)
    app.add_typer(group, name=name, rich_help_panel=panel)


_add(_EMBEDDED, run, replay, simulate, compare, explain, compliance, dashboard)
_add(_DEPLOYED, generate, gateway, worker, agent, record)
_add(_SET_UP, init, examples, check, smooth_test)
_add_group(
    _EMBEDDED,
    "control",
    "Give orders to `wattkeep run`, or to a deployment on Kafka.",
    status=status,
    freeze=freeze,
    resume=resume,
    curtail=curtail,
    openadr=openadr,
    maintenance=maintenance,
    silence=silence,
    acknowledge=acknowledge,
    reload=reload,
)
_add_group(
    _EMBEDDED,
    "report",
    "Write a report on a run.",
    savings=report_savings,
    curtailment=report_curtailment,
)
_add_group(_SET_UP, "site", "Make site files.", **{"import": site_import})
_add_group(
    _SET_UP,
    "fabric",
    "Describe a fabric's cables, take bad ones out, and list live paths.",
    **{"import": fabric_import},
    agent=fabric_agent,
    status=fabric_status,
    restore=fabric_restore,
    paths=fabric_paths,
)
_add_group(_SET_UP, "keys", "Make the keys that sign commands.", new=keys_new)
_add_group(_SET_UP, "alerts", "Try the receivers of alerts.", test=alerts_test)
_add_group(
    _SET_UP,
    "plan",
    "Plan a site's power, gradient traffic and spare nodes.",
    provision=plan_provision,
    headroom=plan_headroom,
    gradients=plan_gradients,
    spares=plan_spares,
)
_add_group(
    _SET_UP,
    "schedule",
    "Place tasks that share GPUs, and let power decide what Slurm and Kubernetes run.",
    run=schedule_run,
    train=schedule_train,
    serve=schedule_serve,
    agent=schedule_agent,
    release=schedule_release,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"wattkeep {metadata.version('wattkeep')}")
        raise typer.Exit


@app.callback()
def wattkeep(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Keep an AI cluster inside its power limits and its network healthy.

    Exit 0: it ran. 1: it could not finish, or a check failed. 2: bad input or usage.

    Example: wattkeep run --limit 5kW
    """


def main() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s: %(message)s")
    # Our matrices are small. More threads would only spin, on the cores that control needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Python's last search for cycles would visit all that numpy and pandas made, to no purpose.
    atexit.register(gc.freeze)
    # In an ASCII locale, a name with an accent must not end a command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="wattkeep")
    except (InputError, RunError) as error:
        if logs_json():
            logging.getLogger(__name__).error("%s", error)
        else:
            print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
