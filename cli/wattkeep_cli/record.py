"""`wattkeep record`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import RunError
from wattkeep_cli.options import Config, Json, Overrides, SiteName, quantity


def record(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The recording to make.")],
    config: Config = None,
    site: SiteName = None,
    duration: Annotated[
        str | None, typer.Option(help="How long to listen, like 10m. By default, until Ctrl-C.")
    ] = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Save a deployment's frames and orders from Kafka, for `wattkeep replay`.

    Give it the workers' --config, --site and --set: the file keeps the site and settings.

    Example: wattkeep record --config deployment.yaml --out monday.wkr --duration 10m
    """
    from wattkeep.model.deployment import load_deployment
    from wattkeep.model.setup import Setup
    from wattkeep.model.units import format_time, parse_seconds
    from wattkeep.runtime.recorder import Recorder
    from wattkeep.store.recording import new_recording
    from wattkeep_cli.choices import choose_site
    from wattkeep_cli.signals import run_until_signal

    duration_s = None if duration is None else quantity("--duration", duration, parse_seconds)
    deployment = load_deployment(config)
    settings = deployment.settings.with_overrides(overrides or ())
    chosen, kafka = choose_site(deployment, site), deployment.kafka
    with new_recording(out, Setup(chosen, settings)) as writer:
        recorder = Recorder(chosen, writer)
        run_until_signal(
            recorder.run(kafka, duration_s, lambda: print(f"Recording to {out}", file=sys.stderr))
        )
    recorded = recorder.recorded
    if recorded.first_tick is None or recorded.last_tick is None:
        raise RunError(
            f"no frame of this site came on {kafka.prefix}.power; start `wattkeep gateway` or "
            "`wattkeep generate` with the same --config and site"
        )
    summary = {
        "out": str(out),
        "site": chosen.name,
        "start": format_time(recorded.first_tick),
        "duration_s": recorded.last_tick - recorded.first_tick + 1,
        **asdict(recorded),
        "origins": sorted(recorded.origins),
        "bytes": writer.size_bytes,
    }
    text = (
        "Recorded {duration_s:,} s from {start} in {bytes:,} bytes: {power_frames:,} power frames, "
        "{nic_frames:,} NIC frames and {orders:,} orders; {rejected:,} rejected."
    )
    print(json.dumps(summary) if as_json else text.format(**summary))
