"""`wattkeep check`."""

from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli import options
from wattkeep_cli.output.as_json import json_text
from wattkeep_cli.sheet_options import Derating, Platform, PowerFactor, Voltage, supply

_SHED = (
    "The table has all feeds working. The loss of any one is checked too, with caps to relieve the "
    "others. With no controller, such a loss can trip them, unless `redundancy` is `reserve`."
)


def check(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="SITE", help="The same as --site, or a sheet in CSV.", show_default=False
        ),
    ] = None,
    site: options.SiteName = None,
    jobs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Jobs to check too: from squeue or sacct, or a table."),
    ] = None,
    config: options.Config = None,
    live: Annotated[
        bool | None,
        typer.Option(
            "--live/--no-live",
            help="Check Kafka, InfluxDB and pollers too. By default, those that --config has.",
            show_default=False,
        ),
    ] = None,
    overrides: options.Overrides = None,
    platform: Platform = None,
    voltage: Voltage = None,
    power_factor: PowerFactor = None,
    derating: Derating = None,
    as_json: options.Json = False,
    date_order: Annotated[
        str | None, typer.Option(metavar="dmy|mdy", help="For dates like 01/02/2026 in --jobs.")
    ] = None,
) -> None:
    """Check that a site is well formed, and that caps land before its breakers trip.

    With --config, also check the live set-up, without changing it: brokers, topics, workers,
    InfluxDB, clocks, collectors and keys. Each PDU and meter is polled once.

    Example: wattkeep check hall --set lease.lease_s=30s
    """

    from rich.console import Console

    from wattkeep.ingest.inventory.jobs import read_job_file
    from wattkeep.ingest.inventory.jobs.check import check_jobs, describe_jobs
    from wattkeep.ingest.inventory.sites.site_sheet import is_sheet, read_site_sheet
    from wattkeep.planning.site_verdict import site_verdict
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep_cli.choices import choose_site
    from wattkeep_cli.commands.check.site import print_verdict
    from wattkeep_cli.output.plain_text import say

    if name is not None and site not in (None, name):
        raise InputError(f'--site: "{site}" is a second site beside "{name}"; give one of them')
    name = site if name is None else name
    if name is None and config is None and not live:
        raise InputError("check: there is no site to check; name one, or give --config")
    sheet = Path(name) if name and is_sheet(name) else None
    if not sheet and any((platform, voltage, power_factor, derating)):
        raise InputError(
            "check: --platform, --voltage, --power-factor and --derating are for a sheet; "
            "a site file states these itself"
        )
    deployment = load_deployment(config)
    settings = deployment.settings.with_overrides(overrides or ())
    errors, notes = [], []
    try:
        if sheet:
            read = read_site_sheet(sheet, None, platform, supply(voltage, power_factor, derating))
            chosen, notes = read.site, list(read.notes)
        else:
            chosen = choose_site(deployment, name)
    except InputError as error:
        errors.append(str(error))
    try:
        records = read_job_file(jobs, date_order=date_order) if jobs else []
    except InputError as error:
        errors.append(str(error))
    if errors:
        raise InputError("\n".join(errors))

    figures, warnings = None, list[str]()
    if jobs:
        chosen, figures, warnings = check_jobs(chosen, records)
    verdict = site_verdict(chosen, settings)
    verdict.update(notes=notes, jobs=figures)
    verdict["findings"] += [
        {"severity": "warning", "subject": str(jobs), "message": each} for each in warnings
    ]
    verdict["live"], lines = None, []
    with_kafka = bool(live) or "kafka" in deployment.document.data
    gateway = deployment.gateway
    has_sources = gateway.polled or gateway.listen or gateway.jobs.has_source
    if live is not False and (with_kafka or deployment.influxdb or has_sources):
        from wattkeep_cli.commands.check.live import describe_live, live_verdict

        verdict["live"], findings = live_verdict(deployment, chosen, settings, with_kafka)
        verdict["findings"] += findings
        verdict["ok"] &= all(each["severity"] != "error" for each in findings)
        lines = list(describe_live(verdict["live"]))
    if as_json:
        print(json_text(verdict))
    else:
        console = Console()
        is_shed = chosen.redundancy == "shed" and any(x.feeds[1:] for x in chosen.tree.devices)
        for note in [*notes, *[_SHED] * is_shed]:
            say(console, ("note: ", "warning"), (note, "plain"))
        if figures:
            say(console, (describe_jobs(figures, chosen.gpus), "plain"))
        print_verdict(verdict, console, lines)
    if not verdict["ok"]:
        raise typer.Exit(1)
