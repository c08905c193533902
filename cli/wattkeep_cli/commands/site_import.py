"""`wattkeep site import`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wattkeep.model.errors import InputError, RunError, os_cause
from wattkeep_cli import options
from wattkeep_cli.output.as_json import json_text
from wattkeep_cli.sheet_options import Derating, Platform, PowerFactor, Voltage, supply

if TYPE_CHECKING:
    from wattkeep.ingest.inventory.netbox.records import Inventory
    from wattkeep.model.topology.site import Site

IMPORT_VERSION = 1


def site_import(
    sheet: Annotated[
        Path | None,
        typer.Argument(
            metavar="SHEET",
            help="A spreadsheet of devices or racks, saved as CSV, or NetBox's CSV exports.",
        ),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The site file to write.")] = Path(
        "site.yaml"
    ),
    netbox: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Read this NetBox, with the token in NETBOX_TOKEN."),
    ] = None,
    netbox_site: Annotated[
        str | None, typer.Option(metavar="SLUG", help="Which of NetBox's sites, if it has several.")
    ] = None,
    overlay: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="What NetBox lacks. By default site.overlay.yaml."),
    ] = None,
    token_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Holds NetBox's token.")
    ] = None,
    ca_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="The CA that signed NetBox's certificate.")
    ] = None,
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
    """Make a site file from a spreadsheet or from NetBox, or list all that is wrong with it.

    Example: wattkeep site import racks.csv --platform h100 --out site.yaml
    """
    from wattkeep.ingest.inventory.netbox.exports import is_feed_export, read_exports
    from wattkeep.ingest.inventory.sites.site_sheet import read_site_sheet
    from wattkeep.ingest.inventory.sites.site_yaml import site_yaml

    if (sheet is None) == (netbox is None):
        raise InputError("SHEET: give either a spreadsheet or --netbox URL")
    stated = supply(voltage, power_factor, derating)
    if sheet and os.path.realpath(out) == os.path.realpath(sheet):
        raise InputError(f"--out: {out} is the sheet itself; name another file")
    if sheet and not (_has_sheets(sheet) or is_feed_export(sheet)):
        read = read_site_sheet(sheet, name, platform, stated)
        if os.path.lexists(out) and not force:
            raise InputError(
                f"--out: {out} exists; name another file, or give --force to replace it"
            )
        _save(site_yaml(read.content, out.parent), out)
        _print(read.site, out, {"columns": read.columns, "notes": read.notes}, as_json)
        return
    if voltage or power_factor:
        flag = "--voltage" if voltage else "--power-factor"
        raise InputError(f"{flag}: this is for a sheet; for NetBox, say it in the overlay")
    if sheet:
        inventory = read_exports(sheet, stated.derating if derating else None)
    else:
        inventory = _fetch(netbox or "", netbox_site, token_file, ca_file)
    overlay = overlay or out.with_name(f"{out.stem}.overlay.yaml")
    _import_netbox(inventory, out, overlay, (name, platform), force, as_json)


def _has_sheets(path: Path) -> bool:
    return path.is_dir() and any(path.glob("*.[cC][sS][vV]"))


def _fetch(url: str, site: str | None, token_file: str | None, ca_file: str | None) -> Inventory:
    import asyncio

    from wattkeep.ingest.inventory.netbox.api import TOKEN_VARIABLE, fetch_inventory
    from wattkeep_cli.http_flags import http_access

    variable = TOKEN_VARIABLE if os.environ.get(TOKEN_VARIABLE) and not token_file else None
    access = http_access(
        "--netbox", url, token_env=variable, token_file=token_file, ca_file=ca_file
    )
    return asyncio.run(fetch_inventory(url, access, site))


def _import_netbox(
    inventory: Inventory,
    out: Path,
    overlay: Path,
    name_and_platform: tuple[str | None, str | None],
    force: bool,
    as_json: bool,
) -> None:
    from difflib import unified_diff

    from wattkeep.ingest.inventory.netbox.netbox_site import netbox_site
    from wattkeep.ingest.inventory.sites.site_yaml import is_unedited, marked, site_yaml

    if os.path.realpath(out) == os.path.realpath(overlay):
        raise InputError(f"--out: {out} is the overlay; name another file")
    read = netbox_site(inventory, overlay, *name_and_platform)
    text, diff = site_yaml(read.content, out.parent), None
    if out.is_file():
        before = out.read_text("utf-8", errors="replace")
        if not (force or is_unedited(before)):
            raise InputError(
                f"--out: {out} is not as an import left it; move what it adds to {overlay}, and "
                "give --force to replace it"
            )
        lines = [each for each in before.splitlines() if each[:1] != "#"], text.splitlines()
        diff = [each for each in unified_diff(*lines, n=0, lineterm="") if each[:2] != "@@"][2:]
    _save(marked(text), out)
    if not os.path.lexists(overlay):
        _save(read.first_overlay, overlay)
    _print(read.site, out, {"overlay": str(overlay), "notes": read.warnings, "diff": diff}, as_json)


def _print(site: Site, out: Path, details: Mapping[str, Any], as_json: bool) -> None:
    import shlex

    from rich.console import Console

    from wattkeep.model.names import counted
    from wattkeep.model.topology.devices import level_noun
    from wattkeep_cli.output.plain_text import say

    devices = site.tree.counts
    if as_json:
        size = {"name": site.name, "gpus": site.gpus, "hosts": len(site.hosts), "devices": devices}
        print(json_text({"version": IMPORT_VERSION, "out": str(out), "site": size, **details}))
        return
    console = Console()
    counts = [counted(site.gpus, "GPU"), counted(len(site.hosts), "host")]
    counts += [counted(n, level_noun(at)) for at, n in devices.items() if n and at != "host"]
    say(console, (site.name, "strong"), (f"  {', '.join(counts)}", "dim"))
    for title, meaning in details.get("columns", {}).items():
        say(console, (f"  {title}", "plain"), (f": {meaning}", "dim"))
    for note in details["notes"]:
        say(
            console, ("warning: " if "overlay" in details else "note: ", "warning"), (note, "plain")
        )
    diff: Sequence[str] | None = details.get("diff")
    for line in () if diff is None else diff or ["Nothing has changed since the last import."]:
        say(console, (line, "critical" if line[0] == "-" else "plain"))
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
