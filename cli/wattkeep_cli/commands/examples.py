"""`wattkeep examples`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from wattkeep_cli import options
from wattkeep_cli.output.as_json import json_text
from wattkeep_cli.output.new_files import write_new_files


class Kind(StrEnum):
    TUTORIAL = "tutorial"
    SYSTEMD = "systemd"
    KUBERNETES = "kubernetes"
    GRAFANA = "grafana"


_NEXT = {
    Kind.TUTORIAL: "try `wattkeep replay nvidia-smi.csv --limit 5kW` in that folder.",
    Kind.SYSTEMD: "they are for Kafka. `wattkeep init` writes the unit of `wattkeep run`.",
    Kind.KUBERNETES: "they need Kafka, and an image that you build from a checkout's Dockerfile.",
    Kind.GRAFANA: "they read InfluxDB, whose address goes in provisioning/datasources.",
}


def examples(
    kind: Annotated[
        Kind | None, typer.Argument(help="By default all of them, each in a folder of its name.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the files.")] = Path(),
    force: Annotated[bool, typer.Option("--force", help="Replace existing files.")] = False,
    as_json: options.Json = False,
) -> None:
    """Write out the tutorial's files, systemd units, Kubernetes manifests or Grafana dashboards.

    Example: wattkeep examples tutorial --out tutorial
    """
    import os
    from importlib import resources

    shipped = Path(str(resources.files("wattkeep_config") / "examples"), kind or "")
    # In a checkout these are links to the files that the tests and the compose stack use.
    found = (
        Path(at, name) for at, _, names in os.walk(shipped, followlinks=True) for name in names
    )
    texts = {out / each.relative_to(shipped): each.read_text("utf-8") for each in sorted(found)}
    write_new_files(texts, force)
    if as_json:
        print(json_text({"version": 1, "files": list(map(str, texts))}))
    else:
        print("\n".join(f"Wrote {each}" for each in texts))
        print("\n".join(f"{each}: {_NEXT[each]}" for each in ([kind] if kind else Kind)))
