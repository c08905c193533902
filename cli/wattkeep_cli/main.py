"""The entry point. Commands import what is heavy inside themselves, so that help is quick."""

import io
import logging
import sys
from importlib import metadata
from typing import Annotated

import typer

from wattkeep.model.errors import InputError, RunError
from wattkeep_cli import control
from wattkeep_cli.agent import agent
from wattkeep_cli.alerts_test import alerts_test
from wattkeep_cli.check import check
from wattkeep_cli.compare import compare
from wattkeep_cli.compliance import compliance
from wattkeep_cli.dashboard import dashboard
from wattkeep_cli.explain import explain
from wattkeep_cli.gateway import gateway
from wattkeep_cli.generate import generate
from wattkeep_cli.keys import keys_new
from wattkeep_cli.logs import logs_json
from wattkeep_cli.plan_gradients import plan_gradients
from wattkeep_cli.plan_headroom import plan_headroom
from wattkeep_cli.plan_provision import plan_provision
from wattkeep_cli.plan_spares import plan_spares
from wattkeep_cli.record import record
from wattkeep_cli.replay import replay
from wattkeep_cli.schedule_run import schedule_run
from wattkeep_cli.schedule_train import schedule_train
from wattkeep_cli.simulate import simulate
from wattkeep_cli.site_import import site_import
from wattkeep_cli.worker import worker

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    simulate,
    replay,
    compare,
    compliance,
    check,
    explain,
    dashboard,
    generate,
    gateway,
    worker,
    agent,
    record,
):
    app.command()(_command)
app.add_typer(control.app, name="control")
_alerts = typer.Typer(no_args_is_help=True, help="Try the receivers of alerts.")
_alerts.command("test")(alerts_test)
app.add_typer(_alerts, name="alerts")
_plan = typer.Typer(no_args_is_help=True, help="Plan a site's power.")
_plan.command("provision")(plan_provision)
_plan.command("headroom")(plan_headroom)
_plan.command("gradients")(plan_gradients)
_plan.command("spares")(plan_spares)
app.add_typer(_plan, name="plan")
_schedule = typer.Typer(no_args_is_help=True, help="Place tasks that share GPUs.")
_schedule.command("run")(schedule_run)
_schedule.command("train")(schedule_train)
app.add_typer(_schedule, name="schedule")
_site = typer.Typer(no_args_is_help=True, help="Make site files.")
_site.command("import")(site_import)
app.add_typer(_site, name="site")
_keys = typer.Typer(no_args_is_help=True, help="Make the keys that sign commands.")
_keys.command("new")(keys_new)
app.add_typer(_keys, name="keys")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"wattkeep {metadata.version('wattkeep')}")
        raise typer.Exit


@app.callback()
def wattkeep(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Keep an AI cluster inside its power limits and its network healthy.

    Example: wattkeep simulate demo
    """


def main() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s: %(message)s")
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
