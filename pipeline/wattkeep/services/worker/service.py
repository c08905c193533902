"""A worker. Control and each feed of sinks have their own connections, and fail independently."""

import asyncio
import logging
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial

from wattkeep.bus.log_watch import LogWatch
from wattkeep.bus.protocol import Bus, StageConsumer
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.topics import TopicPartition
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.frames import Origin
from wattkeep.planning.breaker_safety import safety_errors
from wattkeep.services.heap import settled_heap
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.worker.command_watch import CommandGap, CommandWatch
from wattkeep.services.worker.partition_state import PartitionState, WorkerContext
from wattkeep.services.worker.recovery import WorkersView, store_if_lost, workers_view
from wattkeep.services.worker.service_alerts import ServiceAlerts
from wattkeep.services.worker.sink_dispatch import SinksFor
from wattkeep.services.worker.sink_feed import SinkFeed
from wattkeep.services.worker.stage_host import StageHost
from wattkeep.services.worker.stalls import Stalls
from wattkeep.system.retry import reconnect_forever
from wattkeep.system.tasks import until_first_ends, with_graceful_shutdown
from wattkeep.wire.signing import Signer

log = logging.getLogger(__name__)

_CONTROL = "control"
_HAND_OVER_S = 4.0
_PROBE_S = 0.5
_CLOSE_ALERTS_S = 3.0
_SITE_UNSAFE = "site-unsafe"


class Worker:
    def __init__(
        self,
        bus: Bus,
        context: WorkerContext,
        signer: Signer | None,
        metrics: ServiceMetrics,
    ) -> None:
        self._bus, self._context, self._signer = bus, context, signer
        self._metrics, self._stalls = metrics, Stalls()
        self._logs = LogWatch(context.topics.all)
        self._released: dict[TopicPartition, PartitionState] = {}
        """The state of revoked partitions, kept until the bus is seen to still have their
        snapshots.
        """

    async def run(
        self, control: bool, sinks: Mapping[str, SinksFor], alerts: ServiceAlerts
    ) -> None:
        """Work until cancelled. Raises InputError or RunError if it cannot begin."""
        try:
            await self._run(control, sinks, alerts)
        finally:
            # Resolve the alerts about this worker's own files, since it is leaving. The alert about
            # missing commands stays open.
            alerts.resolve(_SITE_UNSAFE, int(time.time()))
            with suppress(TimeoutError):
                await asyncio.wait_for(alerts.close(), _CLOSE_ALERTS_S)

    async def _run(
        self, control: bool, sinks: Mapping[str, SinksFor], alerts: ServiceAlerts
    ) -> None:
        bus, topics, metrics = self._bus, self._context.topics, self._metrics
        metrics.trouble("worker", "it is starting")
        await bus.ensure_topics(topics.all)
        lease_s = self._context.setup.settings.lease.lease_s
        feeds = [
            SinkFeed(group, sinks_for, lease_s if group == "hooks" else None, metrics, self._stalls)
            for group, sinks_for in sinks.items()
            if sinks_for(Origin.LIVE)
        ]
        view = await workers_view(bus, topics)
        origin = view.origin if view else None
        await alerts.prepare(Origin.LIVE)
        gap = CommandGap(lease_s, origin, time.monotonic(), time.time())
        # Once a site depends on control, a token that has run out must not keep it from starting.
        is_trial = not control or view is None
        jobs = [self._stalls.watch(), *(self._feed(feed, is_trial) for feed in feeds)]
        jobs.append(CommandWatch(bus, topics, gap, alerts).run(metrics, self._stalls))
        if control:
            await alerts.fire(self._unsafe(view), int(time.time()), origin or Origin.LIVE)
            metrics.trouble(_CONTROL, "it is starting")
            jobs.append(reconnect_forever(_CONTROL, self._control, metrics.outage))
            if self._signer is None:
                log.warning(
                    "commands go out unsigned; run `wattkeep keys new`, and set signing.key_file "
                    "in the --config file"
                )
        else:
            log.info("Working on %s", ", ".join(feed.group for feed in feeds))
        metrics.trouble("worker", None)
        with settled_heap():
            await until_first_ends(*jobs)

    def _unsafe(self, view: WorkersView | None) -> list[Condition]:
        """What `wattkeep check` would refuse in this worker's own files."""
        own, first = self._context.setup, dict[str, str]()
        for finding in safety_errors(own):
            first.setdefault(finding.subject, finding.message)
        stays = (
            view
            and view.latest.partition_layout == own.partition_layout
            and not safety_errors(view.latest)
        )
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
        self._metrics.trouble(feed.group, "it is starting")
        if is_trial:
            await feed.try_sinks()
        else:
            await reconnect_forever(feed.group, feed.try_sinks, self._metrics.outage)
        topics = self._context.topics
        logs = LogWatch([topics.results, topics.snapshots])
        session = partial(feed.run, self._bus, topics, logs)
        await reconnect_forever(feed.group, session, self._metrics.outage)

    async def _control(self) -> None:
        bus, topics = self._bus, self._context.topics
        await bus.ensure_topics(topics.all)
        async with open_publisher(bus, topics, self._signer) as publisher:
            async with bus.log() as bus_log:
                for state in self._released.values():
                    await store_if_lost(self._context, state, publisher, bus_log)
                await self._logs.begin_again(bus_log, topics.snapshot_partition(topics.stages[0]))
            shared = self._metrics, self._stalls, self._logs, self._released
            host = StageHost(bus, self._context, publisher, *shared)

            def assign(tps: Collection[TopicPartition]) -> None:
                host.assign(tps)
                held = ", ".join(map(str, host.assigned))
                log.info("Working on %s", held or "nothing: other workers hold every partition")

            inputs = dict.fromkeys(tp.topic for tp in topics.stages)
            consumer = bus.stage_consumer(inputs, assign, host.take)
            jobs = consumer.run(), host.run(consumer.settled), self._probe(host, consumer)
            await with_graceful_shutdown(until_first_ends(*jobs), host.hand_over, _HAND_OVER_S)

    async def _probe(self, host: StageHost, consumer: StageConsumer) -> None:
        """Asks the brokers, since a consumer that cannot reach them only sees a silence."""
        metrics = self._metrics
        async with self._bus.log() as bus_log:
            before: Mapping[TopicPartition, int] = {}
            while True:
                released = dict(self._released)
                if (ends := await self._logs.ends(bus_log)) is None:
                    metrics.trouble(_CONTROL, "the brokers do not answer")
                    await asyncio.sleep(_PROBE_S)
                    continue
                trouble = None if consumer.settled() else "the group is rebalancing"
                for tp in host.assigned:
                    if (state := host.states.get(tp)) is None:
                        trouble = f"{tp} is being restored"
                    elif state.next_offset is not None:
                        metrics.lag.labels(str(tp)).set(max(ends[tp] - state.next_offset, 0))
                        if state.next_offset < before.get(tp, 0):
                            trouble = f"{tp} is catching up"
                metrics.trouble(_CONTROL, trouble)
                if trouble is None and released == self._released:
                    self._released.clear()
                before = ends
                await asyncio.sleep(_PROBE_S)
