"""The stages' consumer group on Kafka. Faust agents give it its partitions and their records."""

import asyncio
import tempfile
import time
from collections.abc import Collection
from typing import Any

import faust

from wattkeep.bus.kafka.cluster import client_options
from wattkeep.bus.kafka.compat_faust import COMMIT_S, PatchedApp
from wattkeep.bus.kafka.readers import unreadable
from wattkeep.bus.protocol import HEARTBEAT_S, SESSION_S, Assign, Take
from wattkeep.bus.topics import STAGES, TopicPartition
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.system.tasks import until_first_ends

_WATCH_S = 0.1
_STOP_S = 3.0
# Of one partition. Each fetch crosses two threads, so a tick's frames should come in one.
_FETCH_BYTES = 8 << 20
# For each topic. A bundle holds what one partition was sent in half a second.
_WAITING_BUNDLES = 64
_YIELD_S = 0.01


def _credentials(config: KafkaConfig) -> Any:
    options = client_options(config)
    context = options.get("ssl_context")
    if "sasl_mechanism" not in options:
        return faust.SSLCredentials(context) if context else None
    return faust.SASLCredentials(
        username=options["sasl_plain_username"],
        password=options["sasl_plain_password"],
        mechanism=options["sasl_mechanism"],
        ssl_context=context,
    )


def _new_app(config: KafkaConfig, folder: str) -> PatchedApp:
    return PatchedApp(
        f"{config.prefix}.{STAGES}",
        broker=[f"kafka://{address}" for address in config.bootstrap],
        broker_client_id="wattkeep",
        broker_credentials=_credentials(config),
        broker_session_timeout=SESSION_S,
        broker_heartbeat_interval=HEARTBEAT_S,
        broker_max_poll_records=500,
        broker_commit_interval=COMMIT_S,
        consumer_auto_offset_reset="earliest",
        consumer_max_fetch_size=_FETCH_BYTES,
        datadir=folder,
        key_serializer="raw",
        value_serializer="raw",
        loop=asyncio.get_running_loop(),
        stream_buffer_maxsize=_WAITING_BUNDLES,
        stream_wait_empty=False,
        # With no standbys Faust assigns partitions round robin, whatever their topics' sizes.
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )


class FaustConsumer:
    def __init__(
        self, config: KafkaConfig, topics: Collection[str], assign: Assign, take: Take
    ) -> None:
        self._config, self._topics = config, topics
        self._assign, self._take = assign, take
        self._app: PatchedApp | None = None
        self._has_joined = False
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def settled(self) -> bool:
        """False until it has joined the group, and while the group rebalances."""
        return self._has_joined and self._app is not None and not self._app.rebalancing

    async def run(self) -> None:
        """Raises RunError, or whatever `take` raises."""
        # Faust insists on a folder, though it has nothing to keep there.
        with tempfile.TemporaryDirectory(prefix="wattkeep-") as folder:
            self._app = app = _new_app(self._config, folder)
            # One Faust agent for each topic, so that a backlog of frames does not delay the site
            # log.
            for topic in self._topics:
                app.agent(app.topic(topic, allow_empty=True), name=topic)(self._agent)
            app.on_partitions_assigned.connect(self._assigned)  # type: ignore[arg-type]
            try:
                await until_first_ends(self._serve(app), self._fail())
            finally:
                await asyncio.wait([asyncio.create_task(app.stop())], timeout=_STOP_S)

    async def _serve(self, app: PatchedApp) -> None:
        try:
            await app.start()
        except Exception as error:
            cause: BaseException | None = error
        else:
            while not app.should_stop:  # noqa: ASYNC110 - Faust has no public event for a crash.
                await asyncio.sleep(_WATCH_S)
            cause = app.crash_reason
        raise unreadable(self._config, cause)

    async def _fail(self) -> None:
        await self._failure

    async def _assigned(self, _app: object, assigned: Collection[Any], **_: object) -> None:
        self._has_joined = True
        self._assign(sorted(TopicPartition(each.topic, each.partition) for each in assigned))

    async def _agent(self, stream: Any) -> None:
        async for event in stream.noack().events():
            if self._failure.done():
                continue
            *records, last = event.message.value.records
            # Faust would skip the record that raised an error, commit it, and say nothing.
            try:
                yield_s = time.monotonic() + _YIELD_S
                for record in records:
                    await self._take(record, _left_to_the_last)
                    # The other topics' agents and the producer share this loop.
                    if time.monotonic() > yield_s:
                        await asyncio.sleep(0)
                        yield_s = time.monotonic() + _YIELD_S
                await self._take(last, event.ack)
            except Exception as error:
                if not self._failure.done():
                    self._failure.set_exception(error)


def _left_to_the_last() -> None:
    """The last record of a bundle acknowledges the rest."""
