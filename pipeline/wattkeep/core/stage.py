"""What the three stages share: a config that changes at a stated tick, with their state kept."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from wattkeep.model.messages.frames import Message
from wattkeep.model.messages.results import Result
from wattkeep.model.state import Processor, State
from wattkeep.schema.site_config import SiteConfig


class Stage(Processor, ABC):
    KEPT_ACROSS_SITES: ClassVar[tuple[str, ...]] = ()
    """The stored fields that mean the same on any site."""

    def __init__(self, setup: SiteConfig) -> None:
        self.setup = setup
        self.pending_config: tuple[int, SiteConfig] | None = None
        """The next config, and the first tick that it decides."""
        self._build()

    @abstractmethod
    def push(self, message: Any, /) -> list[Message]:
        """Take a message, and give what follows. Raises InputError if it does not fit the site."""

    @abstractmethod
    def open_results(self, since: int) -> Iterator[Result]:
        """The alerts, caps, faults and placements in force, for a reader that starts late.

        What has no known beginning is dated `since`, so that any later result overrides it.
        """

    @abstractmethod
    def _build(self) -> None:
        """Make every processor anew from `setup`."""

    @abstractmethod
    def _hand_over(self, tick: int, setup: SiteConfig) -> tuple[list[Message], State]:
        """Close what cannot go on under another config, and give the state of the rest."""

    def setup_at(self, tick: int) -> SiteConfig:
        return (
            self.pending_config[1]
            if self.pending_config and tick >= self.pending_config[0]
            else self.setup
        )

    def _reload_if_due(self, tick: int) -> list[Message]:
        if (setup := self.setup_at(tick)) is self.setup:
            return []
        self.pending_config = None
        closed, state = self._hand_over(tick, setup)
        self.setup = setup
        self._build()
        self.restore(state)
        return closed
