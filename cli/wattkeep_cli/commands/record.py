"""`wattkeep record`."""

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import InputError, RunError
from wattkeep_cli.options import Config, Json, Overrides, SiteName, seconds
from wattkeep_cli.output.as_json import json_line


def record(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The recording to make.")],
    config: Config = None,
    site: SiteName = None,
    duration: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION", help="How long to listen, like 10m. By default, until Ctrl-C."
        ),
    ] = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Save a deployment's frames and orders from Kafka, for `wattkeep replay`.

    Give it the workers' --config, --site and --set: the file keeps the site and settings.

    Example: wattkeep record --config deployment.yaml --out monday.wkr --duration 10m
    """
    from wattkeep.bus.kafka.bus import KafkaBus
    from wattkeep.bus.topics import Topics
    from wattkeep.model.units import format_time
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep.schema.site_config import SiteConfig
    from wattkeep.services.keyring import operator_keys
    from wattkeep.services.recorder import Recorded, Recorder
    from wattkeep.services.worker.recovery import setups_in_force
    from wattkeep.store.recording import new_recording
    from wattkeep_cli.choices import choose_site
    from wattkeep_cli.signals import run_until_signal

    duration_s = None if duration is None else seconds("--duration", duration)
    deployment = load_deployment(config)
    settings = deployment.settings.with_overrides(overrides or ())
    chosen, kafka = choose_site(deployment, site), deployment.kafka
    topics, operators, recorded = Topics(kafka, chosen), operator_keys(deployment), Recorded()
    if os.path.lexists(out):
        raise InputError(f"{out}: file exists; choose another --out")

    async def run() -> None:
        nonlocal recorded
        await (bus := KafkaBus(kafka)).ensure_topics(topics.all)
        own = SiteConfig(chosen, settings)
        in_force, pending_config = await setups_in_force(bus, topics, own) or (own, None)
        with new_recording(out, in_force) as writer:
            recorder = Recorder(in_force, writer, operators)
            recorded = recorder.recorded
            if pending_config:
                recorder.expect(*pending_config)
            await recorder.run(
                bus, topics, duration_s, lambda: print(f"Recording to {out}", file=sys.stderr)
            )

    run_until_signal(run())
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
        "bytes": out.stat().st_size,
    }
    text = (
        "Recorded {duration_s:,} s from {start} in {bytes:,} bytes: {power_frames:,} power frames, "
        "{nic_frames:,} NIC frames and {orders:,} orders; {rejected:,} rejected."
    )
    print(json_line(summary) if as_json else text.format(**summary))
