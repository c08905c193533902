"""The gateway, the stages, the sinks and the agent of one site, on the bus in memory.

They are the services that a deployment on Kafka runs, so they decide the same. Commands and orders
are signed as there, with a key that never leaves this process.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from wattkeep.agent.command_filter import stream_of
from wattkeep.agent.service import Agent
from wattkeep.agent.systemd import notify
from wattkeep.bus.memory import MemoryBus
from wattkeep.bus.reading import last_records
from wattkeep.bus.topics import Topics
from wattkeep.model.errors import RunError
from wattkeep.model.messages.commands import JobCommand, RerouteCommand
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Result
from wattkeep.model.topology.site import SITE
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.services.control.client import ControlClient
from wattkeep.services.control.local import serving_orders
from wattkeep.services.current_results import current_results
from wattkeep.services.gateway.intake import GatewayIntake
from wattkeep.services.gateway.service import Gateway
from wattkeep.services.gateway.sources import GatewaySources
from wattkeep.services.live.bus_journal import MOST_SET_BACK_S, BusJournal
from wattkeep.services.live.finding import FoundSite
from wattkeep.services.live.history_feed import HistoryFeed
from wattkeep.services.live.reloads import back_to_own_setup, within_limit
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.worker.partition_state import WorkerContext
from wattkeep.services.worker.service import Worker
from wattkeep.services.worker.service_alerts import ServiceAlerts
from wattkeep.services.worker.sink_dispatch import SinksFor
from wattkeep.system.retry import despite_bugs
from wattkeep.system.tasks import until_first_ends
from wattkeep.wire.codec import decode
from wattkeep.wire.signing import Signer, TrustedKeys

_DISK_FAILED = "disk-failed"
_RETENTION_S = 60.0
"""Of what is not kept on disk: commands, and the answers to orders."""
_JOURNAL_SHARE = 0.25
"""Of the folder's bound."""
_NO_NEW_SERIES_S = 1.1
_WATCH_S = 1.0
_COMMANDS_SEARCHED = 64


class LiveSite:
    def __init__(
        self, deployment: Deployment, found: FoundSite, sources: GatewaySources, folder: Path
    ) -> None:
        """Raises InputError. Nothing is opened or contacted."""
        self.setup = setup = found.setup
        self.folder, self.metrics = folder, ServiceMetrics()
        self.in_shadow = not found.enforced
        self.title = setup.site.name + ", in shadow" * self.in_shadow
        self.bus = bus = MemoryBus(
            deployment.kafka.model_copy(update={"retention_s": _RETENTION_S})
        )
        self.topics = topics = Topics(bus.config, setup.site)
        self._config, self._sources = deployment.run, sources
        self._adjust = partial(within_limit, found.limit_w)
        key = Ed25519PrivateKey.generate()
        self._signer, trusted = Signer(key), TrustedKeys([key.public_key()])

        # Other topics are those of a Kafka, which is not read here.
        config = deployment.gateway.model_copy(update={"topics": (topics.samples["rack"].name,)})
        self.intake = GatewayIntake(setup, config)
        deployment.document.refuse(self.intake.mapper.problems())
        self._gateway = Gateway(bus, config, self.intake, trusted, self.metrics)
        context = WorkerContext(topics, setup, trusted, bus.config.grace_s)
        self._worker = Worker(bus, context, self._signer, self.metrics)
        self.agent: Agent | None = None
        if found.actuators:
            served = found.actuators, found.enforced
            self.agent = Agent(bus, deployment, setup.site, setup.settings, *served, trusted)
        self._journal = BusJournal(bus, topics, folder)
        self._disk_troubles: dict[str, str | None] = {}

    @asynccontextmanager
    async def opened(self, show: Callable[[Sequence[Result]], None]) -> AsyncIterator[None]:
        """Take up what the folder holds, and leave it whole. Raises InputError or RunError.

        `show` is given the alerts and caps that are in force, and later each new result.
        """
        await self._journal.load(round(_JOURNAL_SHARE * self._config.max_size))
        async with AsyncExitStack() as stack:
            stack.callback(self._journal.close)
            self._show = show
            self._history = HistoryFeed(
                self.bus,
                self.topics,
                self.folder,
                self._config,
                self.setup,
                self.title,
                self.in_shadow,
            )
            stack.push_async_callback(self._history.finish, show)
            stack.push_async_callback(self._journal.write)
            async with self.bus.log() as bus_log:
                show((await current_results(bus_log, self.topics, int(time.time())))[Origin.LIVE])
            client = partial(ControlClient, self.bus, self.setup, self._signer)
            await stack.enter_async_context(
                serving_orders(
                    self.folder, client, self._adjust, self._journal.write, self._latest_commands
                )
            )
            yield

    async def run(
        self, sinks: Mapping[str, SinksFor], receivers: SinksFor, *more: Coroutine[Any, Any, None]
    ) -> None:
        """While it is `opened`, until cancelled or one of `more` ends. GPUs are then left safe.

        Raises InputError or RunError if a part cannot begin.
        """
        alerts, troubles = ServiceAlerts(receivers), self._disk_troubles
        history = partial(
            self._history.follow, self._show, partial(troubles.__setitem__, "history")
        )
        self.intake.first_tick = math.inf
        await until_first_ends(
            self._decide(sinks, alerts),
            self._gateway.run(self._sources),
            *([self.agent.run()] if self.agent else []),
            self._journal.follow(partial(troubles.__setitem__, "state")),
            despite_bugs("the history", history),
            self._keep_watch(alerts),
            *more,
        )

    async def _latest_commands(self) -> list[bytes]:
        records = await last_records(self.bus, self.topics.commands, _COMMANDS_SEARCHED)
        latest = {
            stream_of(command): each.value
            for each in records
            if isinstance(command := decode(each.value), JobCommand | RerouteCommand)
        }
        return [*latest.values()]

    async def _decide(self, sinks: Mapping[str, SinksFor], alerts: ServiceAlerts) -> None:
        """The stages start with the first whole frames. Earlier ones would look like a blind site,
        so that every start would cut caps and page someone.
        """
        self.metrics.trouble("worker", "it waits for the first readings")
        with suppress(TimeoutError):
            async with asyncio.timeout(self.setup.settings.sensors.stale_s):
                await self._hear_every_source()
        # A site that is never heard must raise its alert, like one that falls silent.
        self.intake.begin_live(time.time())
        await asyncio.sleep(1 - time.time() % 1)
        await back_to_own_setup(self.bus, self.setup, self._signer)
        await self._worker.run(True, sinks, alerts)

    async def _hear_every_source(self) -> None:
        """Until each has had its turn, and no new series has come for a while."""
        await asyncio.sleep(max((each.interval_s for each in self._sources.pollers), default=0))
        heard = 0
        while heard != (heard := self.intake.mapper.series_known) or not heard:  # noqa: ASYNC110
            await asyncio.sleep(_NO_NEW_SERIES_S)

    async def _keep_watch(self, alerts: ServiceAlerts) -> None:
        notify("READY=1")
        while True:
            notify("WATCHDOG=1")
            before_s = time.time()
            await asyncio.sleep(_WATCH_S)
            if time.time() < before_s - MOST_SET_BACK_S:
                raise RunError("the clock was set back, and nothing can be decided; start again")
            cause = next(filter(None, self._disk_troubles.values()), None)
            self.metrics.trouble("disk", cause)
            if cause:
                summary = (
                    f"Caps go on, but a restart would lose orders, alerts or history: {cause}."
                )
                condition = Condition(_DISK_FAILED, SITE, Severity.WARNING, summary)
                await alerts.fire([condition], int(time.time()), Origin.LIVE)
            else:
                alerts.resolve(_DISK_FAILED, int(time.time()))
