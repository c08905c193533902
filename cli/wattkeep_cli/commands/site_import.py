"""`wattkeep site import`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import InputError, RunError, os_cause
from wattkeep.model.topology.devices import level_noun
from wattkeep_cli import options
from wattkeep_cli.output.as_json import json_text
from wattkeep_cli.sheet_options import Derating, Platform, PowerFactor, Voltage, supply

IMPORT_VERSION = 1


def site_import(
    sheet: Annotated[
        Path,
        typer.Argument(metavar="SHEET", help="A spreadsheet of devices or racks, saved as CSV."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The site file to write.")] = Path(
        "site.yaml"
    ),
    platform: Platform = None,
    name: Annotated[
        str | None, typer.Option(metavar="NAME", help="The site's name. By default the sheet's.")
    ] = None,
    voltage: Voltage = None,
    power_factor: PowerFactor = None,
    derating: Derating = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    as_json: options.Json = False,
) -> None:
    """Make a site file from a spreadsheet, or list everything that is wrong with it.

    Example: wattkeep site import racks.csv --platform h100 --out site.yaml
    """
    import shlex

    from rich.console import Console

    from wattkeep.ingest.inventory.sites.site_sheet import read_site_sheet
    from wattkeep.ingest.inventory.sites.site_yaml import site_yaml
    from wattkeep.model.names import counted
    from wattkeep_cli.output.plain_text import say

    read = read_site_sheet(sheet, name, platform, supply(voltage, power_factor, derating))
    if os.path.realpath(out) == os.path.realpath(sheet):
        raise InputError(f"--out: {out} is the sheet itself; name another file")
    if os.path.lexists(out) and not force:
        raise InputError(f"--out: {out} exists; name another file, or give --force to replace it")
    _save(site_yaml(read.content, out.parent), out)
    site = read.site
    devices = site.tree.counts
    if as_json:
        size = {"name": site.name, "gpus": site.gpus, "hosts": len(site.hosts), "devices": devices}
        result = {"version": IMPORT_VERSION, "out": str(out), "site": size}
        print(json_text(result | {"columns": read.columns, "notes": read.notes}))
        return
    console = Console()
    counts = [counted(site.gpus, "GPU"), counted(len(site.hosts), "host")]
    counts += [counted(n, level_noun(at)) for at, n in devices.items() if n]
    say(console, (site.name, "strong"), (f"  {', '.join(counts)}", "dim"))
    for title, meaning in read.columns.items():
        say(console, (f"  {title}", "plain"), (f": {meaning}", "dim"))
    for note in read.notes:
        say(console, ("note: ", "warning"), (note, "plain"))
    check = f". Next: wattkeep check {shlex.quote(str(out))}"
    say(console, (f"Wrote {out}", "good"), (check, "plain"))


def _save(text: str, path: Path) -> None:
    """All of it or none: a full disk must not cost the file that was there."""
    if os.path.lexists(path) and not path.is_file():
        raise InputError(f"--out: {path} is not a file; name one, like site.yaml")
    target = path.resolve()
    partial = target.with_name(f".wattkeep-{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_text(text, encoding="utf-8")
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"{path}: {os_cause(error)}; choose another --out") from None
