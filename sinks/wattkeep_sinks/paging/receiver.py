"""What every type of receiver offers. No error's text holds a URL or a secret."""

from typing import ClassVar


class Refused(Exception):
    """The receiver is gone for good."""


class Failed(Exception):
    """It cannot be told whether another try would help, so a few are made."""


class Receiver:
    """A constructor raises ValueError for a set-up that cannot work, and opens nothing."""

    REPEAT_S: ClassVar[float | None] = None
    """How often it must hear again of what is still firing."""

    async def send(self, body: bytes) -> None:
        """`body` is a notice. Raises TryAgain, Failed or Refused."""
        raise NotImplementedError

    async def close(self) -> None:
        """It may be used again afterwards."""
