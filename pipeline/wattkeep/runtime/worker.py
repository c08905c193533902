"""The Kafka runtime. Control and each feed of sinks have their own connections, and fail alone."""

import asyncio
import logging
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial

from wattkeep.model.conditions import Condition, Severity
from wattkeep.model.deployment import KafkaConfig
from wattkeep.model.frames import Origin
from wattkeep.model.site_safety import safety_errors
from wattkeep.runtime.command_watch import CommandGap, CommandWatch
from wattkeep.runtime.consumer import StageConsumer
from wattkeep.runtime.delivery import SinksFor
from wattkeep.runtime.heap import settled_heap
from wattkeep.runtime.meters import Meters
from wattkeep.runtime.outages import through_outages
from wattkeep.runtime.recovery import WorkersView, store_if_lost, workers_view
from wattkeep.runtime.seat import Seat, Seating
from wattkeep.runtime.service_alerts import ServiceAlerts
from wattkeep.runtime.sink_feed import SinkFeed
from wattkeep.runtime.stage_host import StageHost
from wattkeep.runtime.stalls import Stalls
from wattkeep.runtime.tasks import until_first_ends, with_farewell
from wattkeep.transport.cluster import ensure_topics
from wattkeep.transport.log_watch import LogWatch
from wattkeep.transport.publisher import open_publisher
from wattkeep.transport.readers import open_log
from wattkeep.transport.topics import Place
from wattkeep.wire.signing import Signer

log = logging.getLogger(__name__)

_CONTROL = "control"
_HAND_OVER_S = 4.0
_PROBE_S = 0.5
_CLOSE_ALERTS_S = 3.0
_SITE_UNSAFE = "site-unsafe"


class Worker:
    def __init__(
        self, config: KafkaConfig, seating: Seating, signer: Signer | None, meters: Meters
    ) -> None:
        self._config, self._seating, self._signer = config, seating, signer
        self._meters, self._stalls = meters, Stalls()
        self._logs = LogWatch(seating.topics.all)
        self._released: dict[Place, Seat] = {}
        """Seats that it has let go, until it has seen that Kafka still has their snapshots."""

    async def run(
        self, control: bool, sinks: Mapping[str, SinksFor], alerts: ServiceAlerts
    ) -> None:
        """Work until cancelled. Raises InputError or RunError if it cannot begin."""
        try:
            await self._run(control, sinks, alerts)
        finally:
            # Its files leave with it. A lack of commands does not, so that alert stays.
            alerts.resolve(_SITE_UNSAFE, int(time.time()))
            with suppress(TimeoutError):
                await asyncio.wait_for(alerts.close(), _CLOSE_ALERTS_S)

    async def _run(
        self, control: bool, sinks: Mapping[str, SinksFor], alerts: ServiceAlerts
    ) -> None:
        config, topics, meters = self._config, self._seating.topics, self._meters
        meters.trouble("worker", "it is starting")
        await ensure_topics(config, topics.all)
        lease_s = self._seating.setup.settings.lease.lease_s
        feeds = [
            SinkFeed(group, sinks_for, lease_s if group == "hooks" else None, meters, self._stalls)
            for group, sinks_for in sinks.items()
            if sinks_for(Origin.LIVE)
        ]
        view = await workers_view(config, topics)
        origin = view.origin if view else None
        await alerts.prepare(Origin.LIVE)
        gap = CommandGap(lease_s, origin, time.monotonic(), time.time())
        # Once a site depends on control, a token that has run out must not keep it from starting.
        is_trial = not control or view is None
        jobs = [self._stalls.watch(), *(self._feed(feed, is_trial) for feed in feeds)]
        jobs.append(CommandWatch(config, topics, gap, alerts).run(meters, self._stalls))
        if control:
            await alerts.fire(self._unsafe(view), int(time.time()), origin or Origin.LIVE)
            meters.trouble(_CONTROL, "it is starting")
            jobs.append(through_outages(_CONTROL, self._control, meters))
            if self._signer is None:
                log.warning(
                    "commands go out unsigned; run `wattkeep keys new`, and set signing.key_file "
                    "in the --config file"
                )
        else:
            log.info("Working on %s", ", ".join(feed.group for feed in feeds))
        meters.trouble("worker", None)
        with settled_heap():
            await until_first_ends(*jobs)

    def _unsafe(self, view: WorkersView | None) -> list[Condition]:
        """What `wattkeep check` would refuse in this worker's own files."""
        own, first = self._seating.setup, dict[str, str]()
        for finding in safety_errors(own):
            first.setdefault(finding.subject, finding.message)
        stays = view and view.latest.outline == own.outline and not safety_errors(view.latest)
        outcome = "The sound set-up in force stays" if stays else "No sound set-up is in force"
        return [
            Condition(
                _SITE_UNSAFE,
                device,
                Severity.CRITICAL,
                f"A worker was started with files that are not safe. {device}: {cause}. {outcome}.",
            )
            for device, cause in first.items()
        ]

    async def _feed(self, feed: SinkFeed, is_trial: bool) -> None:
        self._meters.trouble(feed.group, "it is starting")
        if is_trial:
            await feed.try_sinks()
        else:
            await through_outages(feed.group, feed.try_sinks, self._meters)
        topics = self._seating.topics
        logs = LogWatch([topics.results, topics.snapshots])
        session = partial(feed.run, self._config, topics, logs)
        await through_outages(feed.group, session, self._meters)

    async def _control(self) -> None:
        config, topics = self._config, self._seating.topics
        await ensure_topics(config, topics.all)
        async with open_publisher(config, topics, self._signer) as publisher:
            async with open_log(config) as kafka_log:
                for seat in self._released.values():
                    await store_if_lost(self._seating, seat, publisher, kafka_log)
                await self._logs.begin_again(kafka_log, topics.shelf(topics.stages[0]))
            shared = self._meters, self._stalls, self._logs, self._released
            host = StageHost(config, self._seating, publisher, *shared)

            def assign(places: Collection[Place]) -> None:
                host.assign(places)
                held = ", ".join(map(str, host.assigned))
                log.info("Working on %s", held or "nothing: other workers hold every partition")

            inputs = dict.fromkeys(place.topic for place in topics.stages)
            consumer = StageConsumer(config, inputs, assign, host.take)
            jobs = consumer.run(), host.run(consumer.settled), self._probe(host, consumer)
            await with_farewell(until_first_ends(*jobs), host.hand_over, _HAND_OVER_S)

    async def _probe(self, host: StageHost, consumer: StageConsumer) -> None:
        """Asks the brokers, since a consumer that cannot reach them only sees a silence."""
        meters = self._meters
        async with open_log(self._config) as kafka_log:
            before: Mapping[Place, int] = {}
            while True:
                released = dict(self._released)
                if (ends := await self._logs.ends(kafka_log)) is None:
                    meters.trouble(_CONTROL, "the brokers do not answer")
                    await asyncio.sleep(_PROBE_S)
                    continue
                trouble = None if consumer.settled() else "the group is dealing its partitions"
                for place in host.assigned:
                    if (seat := host.seats.get(place)) is None:
                        trouble = f"{place} is being restored"
                    elif seat.next_offset is not None:
                        meters.lag.labels(str(place)).set(max(ends[place] - seat.next_offset, 0))
                        if seat.next_offset < before.get(place, 0):
                            trouble = f"{place} is catching up"
                meters.trouble(_CONTROL, trouble)
                if trouble is None and released == self._released:
                    self._released.clear()
                before = ends
                await asyncio.sleep(_PROBE_S)
