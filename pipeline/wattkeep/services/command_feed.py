"""Follows a site's commands of one kind, on Kafka or in `wattkeep run`."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Generic, TypeAlias, TypeVar

from wattkeep.agent.command_filter import Admitted, CommandFilter, stream_of
from wattkeep.bus.protocol import Bus
from wattkeep.bus.reading import open_tail, until_quiet
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.messages.commands import JobCommand, RerouteCommand
from wattkeep.model.topology.site import Site
from wattkeep.services.control.local import LocalControlClient
from wattkeep.system.retry import reconnect_forever
from wattkeep.wire.signing import TrustedKeys

log = logging.getLogger(__name__)

_POLL_S, _QUIET_S = 0.5, 10.0

M = TypeVar("M", JobCommand, RerouteCommand)
CommandSource: TypeAlias = Bus | Callable[[], Path]
"""Kafka, or what gives the folder of a site in one process."""


class CommandFeed(ABC, Generic[M]):
    def __init__(
        self,
        kind: type[M],
        site: Site,
        source: CommandSource,
        keys: TrustedKeys | None,
        silence: str,
    ) -> None:
        """A site in one process needs no `keys`, since only its owner can reach it."""
        self._site, self._source = site, source
        self._filter: CommandFilter[M] = CommandFilter(None if callable(source) else keys, (kind,))
        self._latest: dict[int | None, tuple[M, float]] = {}
        self._cause = self._silence = silence

    @abstractmethod
    def _fits(self, command: M) -> bool:
        """Whether it numbers things as this site does."""

    @property
    def commands(self) -> list[M]:
        """Those in force: one, or one for each network."""
        return [each for each, ends_s in self._latest.values() if time.monotonic() < ends_s]

    @property
    def command(self) -> M | None:
        return next(iter(self.commands), None)

    def fresh(self, within_s: float) -> M | None:
        command = self.command
        return command if command and time.time() < command.tick + within_s else None

    def trouble(self, within_s: float) -> str | None:
        return None if self.fresh(within_s) else self._cause

    async def run(self) -> None:
        """Until cancelled."""
        source = self._source
        session = partial(self._poll, source) if callable(source) else partial(self._tail, source)
        await reconnect_forever("No commands for now", session, self._failed)

    def hear(self, payload: bytes, headers: Mapping[str, str]) -> None:
        verdict = self._filter.check(payload, headers, time.time())
        if isinstance(verdict, Admitted):
            if self._fits(command := verdict.message):
                self._latest[stream_of(command)] = command, time.monotonic() + verdict.left_s
                self._cause = self._silence
            else:
                self._refuse("it is for other devices; start again with the site that is in force")
        elif verdict and verdict.reason != "repeated":
            self._refuse(f"it is {verdict.reason}")

    def _refuse(self, why: str) -> None:
        if (cause := f"a command is refused: {why}") != self._cause:
            log.warning("%s", cause)
        self._cause = cause

    def _failed(self, _: str, cause: str) -> None:
        self._cause = cause

    async def _poll(self, folder: Callable[[], Path]) -> None:
        client = LocalControlClient(folder(), 0)
        while True:
            if not (payloads := await client.commands()):
                self._cause = self._silence
            for payload in payloads:
                self.hear(payload, {})
            await asyncio.sleep(_POLL_S)

    async def _tail(self, bus: Bus) -> None:
        topic, positions = (
            Topics(bus.config, self._site).commands,
            dict[TopicPartition, int](),
        )
        while True:
            await bus.ensure_topics([topic])
            async with open_tail(bus, topic.tps, positions) as records:
                async for record in until_quiet(records, _QUIET_S):
                    self.hear(record.value, record.headers)
