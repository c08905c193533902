"""What the three stages share: a set-up that changes at a stated tick, with their memory kept."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from wattkeep.core.memory import Memory, recall, remember
from wattkeep.model.frames import Message
from wattkeep.model.setup import Setup


class Stage(ABC):
    STATE: ClassVar[tuple[str, ...]]
    LASTING: ClassVar[tuple[str, ...]] = ()
    """The part of `STATE` that means the same on any site."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.coming: tuple[int, Setup] | None = None
        """The next set-up, and the first tick that it decides."""
        self._build()

    @abstractmethod
    def push(self, message: Any, /) -> list[Message]:
        """Raises InputError for a message that does not fit the site."""

    @abstractmethod
    def _build(self) -> None:
        """Make every processor anew from `setup`."""

    @abstractmethod
    def _hand_over(self, tick: int, setup: Setup) -> tuple[list[Message], Memory]:
        """Close what cannot go on under another set-up, and give the memory of the rest."""

    def setup_at(self, tick: int) -> Setup:
        return self.coming[1] if self.coming and tick >= self.coming[0] else self.setup

    def _reload_if_due(self, tick: int) -> list[Message]:
        if (setup := self.setup_at(tick)) is self.setup:
            return []
        self.coming = None
        closed, memory = self._hand_over(tick, setup)
        self.setup = setup
        self._build()
        recall(self, memory)
        return closed

    def _memory_of(self, *names: str) -> Memory:
        return {name: kept for name, kept in remember(self).items() if name in names}
