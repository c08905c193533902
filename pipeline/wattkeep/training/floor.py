"""Which floor a job holds: the script's own, until an agent that enforces has spoken.

When orders stop, the floor falls to zero and not back to the script's. The last order may have shed
it to spare a breaker.
"""

from wattkeep.model.job_socket import FloorOrder


class Floor:
    def __init__(self) -> None:
        self.fixed_w = 0.0
        self._leased: tuple[FloorOrder, float] | None = None

    def obey(self, order: FloorOrder, asked_at: float) -> None:
        """The lease counts from the question, so that an answer that was held up is no fresher."""
        if order.floor_w is not None:
            self._leased = order, asked_at + order.lease_s

    def at(self, now: float) -> float:
        if self._leased is None:
            return self.fixed_w
        order, expires = self._leased
        if now >= expires + order.lapse_s:
            return 0.0
        return (order.floor_w or 0.0) * (
            1 - (now - expires) / order.lapse_s if now > expires else 1
        )
