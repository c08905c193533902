"""Decides which orders to obey. The verdict rests on the record alone, so a replay reaches the same
one.

1. Where keys are configured, an order must be signed by one of them.
2. It must reach the broker within a minute of its signing, and counts once, so that a copy of
   yesterday's `resume` does nothing.
3. With no keys there is nothing to verify. Then orders steer simulations, and never live data.
"""

import hashlib

from msgspec.structs import replace

from wattkeep.bus.records import Record
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import OperatorOrder
from wattkeep.model.names import printable
from wattkeep.model.state import Processor, stored
from wattkeep.wire.signing import KEY_ID_HEADER, SIGNATURE_HEADER, TrustedKeys

_FRESH_MS = 60_000
_LONGEST_GIVER = 200


def order_name(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()[:16]


def in_its_turn(order: OperatorOrder, record: Record, live: bool) -> OperatorOrder:
    """An order from a fast clock must not wait, and then undo one that was given after it."""
    return replace(order, tick=min(order.tick, record.time_ms // 1000)) if live else order


def with_its_key(order: OperatorOrder, key: str | None) -> OperatorOrder:
    """Anyone can claim a name, so the key that signed stands beside it."""
    signed = f" (key {key})" if key else ""
    return replace(order, by=printable(f"{order.by[:_LONGEST_GIVER]}{signed}".strip()))


class OrderVerifier(Processor, tag="order_verifier"):
    _seen_ms: dict[str, int] = stored("seen_ms")
    took_unsigned: bool = stored("took_unsigned")

    def __init__(self, operators: TrustedKeys | None) -> None:
        self.took_unsigned = False
        self._operators = operators
        self._seen_ms = {}

    def verify(self, record: Record, order: OperatorOrder, live: bool) -> str | None:
        """The id of the key that signed it, if there are keys. Raises InputError."""
        if self._operators is None:
            if live:
                raise InputError(
                    "a live deployment takes only signed orders; run `wattkeep keys new`, and "
                    "list the .pub file in the workers' signing.operators"
                )
            self.took_unsigned = True
            return None
        key = record.headers.get(KEY_ID_HEADER, "")
        if not key or not record.headers.get(SIGNATURE_HEADER):
            raise InputError("the order is not signed; send it with --key or signing.key_file")
        if key not in self._operators:
            raise InputError(
                f"key {key[:16]!r} may not give orders; list it in signing.operators, and restart "
                "the workers and the gateway"
            )
        self._operators.verify(record.value, record.headers)
        if abs(apart_ms := record.time_ms - order.issued_ms) > _FRESH_MS:
            raise InputError(
                f"the order was signed {abs(apart_ms) / 1000:,.0f} s "
                f"{'before' if apart_ms > 0 else 'after'} it reached the broker; check the "
                "sender's clock, and send it again"
            )
        return key

    def is_new(self, record: Record) -> bool:
        """False for a copy of an order that has been taken."""
        since_ms = record.time_ms - 2 * _FRESH_MS
        self._seen_ms = {name: at for name, at in self._seen_ms.items() if at >= since_ms}
        return order_name(record.value) not in self._seen_ms

    def taken(self, record: Record) -> None:
        self._seen_ms[order_name(record.value)] = record.time_ms
