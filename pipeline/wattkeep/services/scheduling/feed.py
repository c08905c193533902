"""Follows the job commands of a site, on Kafka or in `wattkeep run`."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from wattkeep.agent.command_filter import Admitted, CommandFilter
from wattkeep.bus.protocol import Bus
from wattkeep.bus.reading import open_tail, until_quiet
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.messages.commands import JobCommand
from wattkeep.model.topology.room_layout import RoomLayout
from wattkeep.services.control.local import LocalControlClient
from wattkeep.system.retry import reconnect_forever
from wattkeep.wire.signing import TrustedKeys

log = logging.getLogger(__name__)

_POLL_S, _QUIET_S = 0.5, 10.0
_SILENCE = "no job command comes; is the site running, with scheduling.enabled?"


class JobFeed:
    def __init__(
        self, layout: RoomLayout, source: Bus | Callable[[], Path], keys: TrustedKeys | None
    ) -> None:
        """`source` is Kafka, or gives the folder of a site in one process. That needs no `keys`,
        since only its owner can reach it.
        """
        self._layout, self._source = layout, source
        self._filter = CommandFilter(None if callable(source) else keys, (JobCommand,))
        self._latest: JobCommand | None = None
        self._ends_s = 0.0
        self._cause = _SILENCE

    @property
    def command(self) -> JobCommand | None:
        """The one in force."""
        return self._latest if time.monotonic() < self._ends_s else None

    def fresh(self, within_s: float) -> JobCommand | None:
        command = self.command
        return command if command and time.time() < command.tick + within_s else None

    def trouble(self, within_s: float) -> str | None:
        return None if self.fresh(within_s) else self._cause

    async def run(self) -> None:
        """Until cancelled."""
        source = self._source
        session = partial(self._poll, source) if callable(source) else partial(self._tail, source)
        await reconnect_forever("No job commands for now", session, self._failed)

    def hear(self, payload: bytes, headers: Mapping[str, str]) -> None:
        verdict = self._filter.check(payload, headers, time.time())
        if isinstance(verdict, Admitted):
            command, layout = verdict.message, self._layout
            shape = command.layout, len(command.room_w), len(command.closed_by)
            if shape == (layout.digest, len(layout.names), len(layout.racks)):
                self._latest, self._cause = command, _SILENCE
                self._ends_s = time.monotonic() + verdict.left_s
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
            if payload := await client.job_command():
                self.hear(payload, {})
            else:
                self._cause = _SILENCE
            await asyncio.sleep(_POLL_S)

    async def _tail(self, bus: Bus) -> None:
        topic, positions = (
            Topics(bus.config, self._layout.site).commands,
            dict[TopicPartition, int](),
        )
        while True:
            await bus.ensure_topics([topic])
            async with open_tail(bus, topic.tps, positions) as records:
                async for record in until_quiet(records, _QUIET_S):
                    self.hear(record.value, record.headers)
