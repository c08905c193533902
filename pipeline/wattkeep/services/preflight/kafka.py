"""The live check of Kafka, in order: broker, topics, frames, clocks, collectors, groups."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

from wattkeep.bus.kafka.security import security_protocol
from wattkeep.bus.kafka.survey import ClusterSurvey, open_survey
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.messages.frames import PowerFrame
from wattkeep.model.names import first_few
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_time
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.schema.settings import Settings
from wattkeep.services.preflight import frames
from wattkeep.services.preflight.groups import check_groups
from wattkeep.services.preflight.report import Report, least_offset_s
from wattkeep.services.preflight.samples import check_samples
from wattkeep.services.preflight.topics import judge_topics

# Long enough for the next tick's frame, after a tick that was sealed early.
_WATCH_S = 3.0
# Read several records, since orders and invalid records may lie between the frames.
_SPARE_RECORDS = 8


async def check_kafka(deployment: Deployment, site: Site, settings: Settings) -> Report:
    config, report = deployment.kafka, Report()
    report.figures.update(
        bootstrap=config.bootstrap,
        protocol=security_protocol(config),
        **dict.fromkeys(("brokers", "topics", "frames", "clocks", "sensors", "samples")),
        **dict.fromkeys(("groups", "dead_letters")),
    )
    try:
        async with open_survey(config) as survey:
            report.figures["brokers"] = await survey.brokers()
            await _Look(report, survey, deployment, site, settings, Topics(config, site)).run()
    except (InputError, RunError) as error:
        report.error("kafka", str(error))
    return report


@dataclass(frozen=True)
class _Look:
    report: Report
    survey: ClusterSurvey
    deployment: Deployment
    site: Site
    settings: Settings
    topics: Topics

    async def run(self) -> None:
        gateway = self.deployment.gateway
        inputs = gateway.topics
        if inputs is None:
            inputs = tuple(each.name for each in self.topics.samples.values())
        spans = await self.survey.spans(await self._topics(inputs))
        flowing = await self._frames(spans)
        if not flowing:
            intake = Intake(self.site, gateway, self.settings.sensors)
            samples = {tp: span for tp, span in spans.items() if tp.topic in inputs}
            await check_samples(self.report, self.survey, samples, intake, gateway.grace_s)
        lease_s = self.settings.lease.lease_s
        await check_groups(self.report, self.survey, self.deployment, spans, flowing, lease_s)
        await self._dead_letters(spans)

    async def _topics(self, inputs: tuple[str, ...]) -> list[TopicPartition]:
        """Check the topics, and return the partitions that can be read."""
        config, report, own = self.deployment.kafka, self.report, self.topics.all
        found, denied = await self.survey.topics([*(each.name for each in own), *inputs])
        present = sum(each.name in found for each in own)
        report.figures["topics"] = {"needed": len(own), "present": present}
        if denied:
            report.error(
                first_few(sorted(denied)),
                "access is denied; grant the ACLs in docs/guides/secure.md",
            )
        brokers, allowed = report.figures["brokers"], [t for t in own if t.name not in denied]
        report.findings += judge_topics(config, allowed, found, brokers)
        known = {*found, *denied, *(each.name for each in self.topics.samples.values())}
        if missing := [name for name in inputs if name not in known]:
            report.error(first_few(missing), "missing; create it, or correct gateway.topics")
        if (config.replication or 1) > brokers and present < len(own):
            report.error(
                "kafka.replication",
                f"{config.replication} is more than the brokers, so no topic can be created; "
                f"lower it to {brokers}, or start more brokers",
            )
        led = {name: state for name, state in found.items() if not state.leaderless}
        return [
            TopicPartition(name, i) for name, state in led.items() for i in range(state.partitions)
        ]

    async def _frames(self, spans: Mapping[TopicPartition, range]) -> bool:
        """Check the newest frames, and return whether more are arriving."""
        report, stale_s = self.report, self.settings.sensors.stale_s
        stages = (tp for tp in self.topics.stages if tp.topic != self.topics.site_log.name)
        tps = sorted(tp for tp in stages if tp in spans)
        depth = 2 * max(map(len, self.topics.blocks)) + _SPARE_RECORDS
        records = await self.survey.read({tp: spans[tp][-depth:] for tp in tps})
        seen, now_s = frames.frames_in(records), time.time()
        low_s, high_s = -math.inf, math.inf
        # Records that look old may be new, and dated by a clock that is behind.
        if stamped := [each.record for each in seen if each.record.by_broker]:
            watched = await self.survey.clock_ahead_s(stamped[-1].tp, _WATCH_S)
            low_s, high_s = watched or (stamped[-1].time_s - now_s, math.inf)
        known = math.isfinite(high_s) or low_s > 0
        report.figures["clocks"] = {
            "broker_ahead_s": [low_s, high_s] if known else None,
            "frame_delay_s": None,
        }
        frames.judge_broker_clock(report, low_s, high_s)
        now_s += least_offset_s(low_s, high_s)
        frames.judge_ages(report, tps, seen, now_s, stale_s)
        fresh = [each for each in seen if now_s - each.record.time_s <= stale_s]
        frames.judge_writer_clock(report, fresh, self.deployment.gateway.grace_s)
        if power := [each.frame for each in fresh if isinstance(each.frame, PowerFrame)]:
            frames.judge_collectors(report, self.site, power)
        return bool(fresh)

    async def _dead_letters(self, spans: Mapping[TopicPartition, range]) -> None:
        tp = TopicPartition(self.topics.dead_letters.name, 0)
        if (span := spans.get(tp)) is None:
            return
        figures = self.report.figures["dead_letters"] = {"count": len(span), "newest": None}
        for record in await self.survey.read({tp: span[-1:]}):
            reason, source = (record.headers.get(key, "unknown") for key in ("reason", "source"))
            at = format_time(record.time_s)
            figures["newest"] = {"at": at, "source": source, "reason": reason}
            self.report.warn(
                tp.topic,
                f"holds {len(span):,}, the newest at {at} from {source}: {reason}; "
                "mend what writes there",
            )
