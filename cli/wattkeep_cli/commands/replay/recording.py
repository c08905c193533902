"""`wattkeep replay` for a recording: in this process, or to a deployment's workers."""

import logging
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.messages.frames import Origin, PowerFrame
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_time, format_watts
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.embedded.recording_source import RecordingSource
from wattkeep.services.keyring import order_signer
from wattkeep.store.recording import Recording
from wattkeep.wire.codec import decode
from wattkeep_cli.commands.replay.request import Request
from wattkeep_cli.output.as_json import json_line
from wattkeep_cli.output.terminal import progress_bar
from wattkeep_cli.signals import run_until_signal

log = logging.getLogger(__name__)


def replay_recording(request: Request, path: Path, source: str, to_kafka: bool) -> None:
    if request.jobs or request.reading != ReadOptions():
        raise InputError(
            f"{source}: a recording holds its own times, devices and jobs; leave out --jobs and "
            "the flags for files that leave doubt"
        )
    with path.open("rb") as file:
        recording = Recording(source, file)
        if to_kafka:
            _send(request, recording)
        else:
            _run(request, recording)


def _run(request: Request, recording: Recording) -> None:
    recorded, site = recording.heading.settings, _site(request, recording.heading.site)
    section = request.deployment.document.section("settings")
    settings = recorded.with_document(section).with_overrides(request.overrides)
    changed = _changes(recorded, settings)
    if request.site is not None:
        changed["site"] = request.site
    if request.limit_w is not None:
        changed["limit"] = format_watts(request.limit_w)

    def what_if(reloaded: SiteConfig) -> SiteConfig:
        own = reloaded.settings.with_document(section).with_overrides(request.overrides)
        return SiteConfig(_site(request, reloaded.site), own)

    source = RecordingSource(recording, settings.sensors.jump_s, what_if=what_if)

    def describe() -> dict[str, Any]:
        described = source.describe()
        if changed:
            listed = ", ".join(f"{name} = {value}" for name, value in changed.items())
            described["notes"].insert(
                0,
                f"What if {listed}. This is open loop: the recorded load, and the limits that its "
                "hosts report, still follow the caps of the original run.",
            )
        return described | {"what_if": changed}

    request.run(site, settings, source, source.progress, describe)


def _site(request: Request, recorded: Site) -> Site:
    site = recorded if request.site is None else load_site(request.site)
    if _layouts(site) != _layouts(recorded):
        raise InputError(
            f'--site: its sensors or networks differ from those of "{recorded.name}", which was '
            "recorded; change only ratings and limits, or leave out --site"
        )
    return site if request.limit_w is None else replace(site, limit_w=request.limit_w)


def _layouts(site: Site) -> tuple[object, ...]:
    return site.sensors.digests, [network.digest for network in site.networks]


def _changes(recorded: Settings, settings: Settings) -> dict[str, Any]:
    before = recorded.model_dump(mode="json")
    return {
        f"{section}.{name}": value
        for section, values in settings.model_dump(mode="json").items()
        for name, value in values.items()
        if value != before[section][name]
    }


def _send(request: Request, recording: Recording) -> None:
    from wattkeep.bus.kafka.bus import KafkaBus
    from wattkeep.bus.reading import last_records
    from wattkeep.bus.topics import Topics
    from wattkeep.services.source_publisher import SourcePublisher, first_free_tick

    _refuse_embedded_flags(request)
    bus, heading = KafkaBus(request.deployment.kafka), recording.heading
    topics = Topics(bus.config, heading.site)
    summary: dict[str, Any] = {}

    async def run() -> None:
        await bus.ensure_topics(topics.all)
        # Workers turn replayed frames away from a live stage, but an order has no origin.
        if any(_is_live(record.value) for record in await last_records(bus, topics.power)):
            raise InputError(
                f"--to-kafka: {topics.power.name} carries live data; use another kafka.prefix"
            )
        start = await first_free_tick(bus, topics)
        source = RecordingSource(recording, heading.settings.sensors.jump_s, start)
        control = SourcePublisher(
            bus, topics, source, Origin.REPLAYED, signer=order_signer(request.deployment)
        )
        try:
            with progress_bar(request.title, source.progress) as on_tick:
                await control.run(1.0 if request.speed is None else request.speed, on_tick)
        finally:
            notes = source.describe()["notes"]
            summary.update(start=format_time(start), **asdict(control.traffic), notes=notes)

    run_until_signal(run())
    if not summary:
        raise RunError("stopped before the first tick")
    for note in summary["notes"]:
        log.warning("%s", note)
    if not summary["commands"]:
        log.warning("no command came back; run `wattkeep worker` with the same --config and site")
    head = (
        "Sent {frames:,} replayed frames over {ticks:,} s, open loop; {commands:,} commands came."
    )
    summary = {"site": heading.site.name, "origin": Origin.REPLAYED, "open_loop": True, **summary}
    print(json_line(summary) if request.as_json else head.format(**summary))


def _refuse_embedded_flags(request: Request) -> None:
    flags = {
        "--set": request.overrides,
        "--site": request.site,
        "--limit": request.limit_w,
        "--notify": request.notify,
        "--out": request.out,
    }
    if given := [flag for flag, value in flags.items() if value]:
        raise InputError(
            f"{', '.join(given)}: with --to-kafka the workers decide and keep the results; "
            "set them up instead, or leave out --to-kafka"
        )
    if request.speed and request.speed < 1:
        log.warning("below --speed 1, ticks fall behind the clock and get no commands")


def _is_live(payload: bytes) -> bool:
    with suppress(InputError):
        frame = decode(payload)
        return isinstance(frame, PowerFrame) and frame.origin is Origin.LIVE
    return False
