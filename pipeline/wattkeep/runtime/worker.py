"""The Kafka runtime. Control and each feed of sinks have their own connections, and fail alone."""

import asyncio
import logging
from collections.abc import Collection, Mapping
from functools import partial

from wattkeep.model.deployment import KafkaConfig
from wattkeep.model.errors import RunError
from wattkeep.model.frames import Origin
from wattkeep.runtime.consumer import StageConsumer
from wattkeep.runtime.delivery import SinksFor
from wattkeep.runtime.heap import settled_heap
from wattkeep.runtime.meters import Meters
from wattkeep.runtime.outages import through_outages
from wattkeep.runtime.recovery import workers_view
from wattkeep.runtime.seat import Seating
from wattkeep.runtime.sink_feed import SinkFeed
from wattkeep.runtime.stage_host import StageHost
from wattkeep.runtime.stalls import Stalls
from wattkeep.runtime.tasks import until_first_ends, with_farewell
from wattkeep.transport.cluster import ensure_topics
from wattkeep.transport.publisher import open_publisher
from wattkeep.transport.readers import open_log
from wattkeep.transport.topics import Place
from wattkeep.wire.signing import Signer

log = logging.getLogger(__name__)

_CONTROL = "control"
_HAND_OVER_S = 4.0
_PROBE_S = 0.5
_ANSWER_S = 3.0


class Worker:
    def __init__(
        self, config: KafkaConfig, seating: Seating, signer: Signer | None, meters: Meters
    ) -> None:
        self._config, self._seating, self._signer = config, seating, signer
        self._meters, self._stalls = meters, Stalls()

    async def run(self, control: bool, sinks: Mapping[str, SinksFor]) -> None:
        """Work until cancelled. Raises InputError or RunError if it cannot begin."""
        config, topics, meters = self._config, self._seating.topics, self._meters
        meters.trouble("worker", "it is starting")
        await ensure_topics(config, topics.all)
        lease_s = self._seating.setup.settings.lease.lease_s
        feeds = [
            SinkFeed(group, sinks_for, lease_s if group == "hooks" else None, meters, self._stalls)
            for group, sinks_for in sinks.items()
            if sinks_for(Origin.LIVE)
        ]
        # Once a site depends on control, a token that has run out must not keep it from starting.
        is_trial = not control or await workers_view(config, topics) is None
        jobs = [self._stalls.watch(), *(self._feed(feed, is_trial) for feed in feeds)]
        if control:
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

    async def _feed(self, feed: SinkFeed, is_trial: bool) -> None:
        self._meters.trouble(feed.group, "it is starting")
        if is_trial:
            await feed.try_sinks()
        else:
            await through_outages(feed.group, feed.try_sinks, self._meters)
        session = partial(feed.run, self._config, self._seating.topics)
        await through_outages(feed.group, session, self._meters)

    async def _control(self) -> None:
        config, topics = self._config, self._seating.topics
        async with open_publisher(config, topics, self._signer) as publisher:
            host = StageHost(config, self._seating, publisher, self._meters, self._stalls)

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
        meters, places = self._meters, self._seating.topics.stages
        async with open_log(self._config) as kafka_log:
            before: Mapping[Place, int] = {}
            while True:
                try:
                    ends = await asyncio.wait_for(kafka_log.ends(places), _ANSWER_S)
                except (TimeoutError, RunError):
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
                before = ends
                await asyncio.sleep(_PROBE_S)
