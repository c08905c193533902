"""Sends an operator's orders to their stages, and waits for the answers."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress

from msgspec.structs import replace

from wattkeep.bus.protocol import Bus
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.reading import open_tail
from wattkeep.bus.records import Record
from wattkeep.bus.topics import Topics
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import OperatorOrder, Receipt, Reload
from wattkeep.services.control.verify import order_name
from wattkeep.wire.chunks import encode_chunks
from wattkeep.wire.codec import decode
from wattkeep.wire.signing import Signer

GATEWAY = "gateway"
_GATEWAYS_S = 1.5


async def send_orders(
    bus: Bus,
    topics: Topics,
    signer: Signer | None,
    orders: Sequence[OperatorOrder],
    wait_s: float,
) -> dict[str, Receipt | None]:
    """The answer of each stage that was addressed. Raises InputError or RunError.

    A reload stops waiting at the first refusal, so that there is time to take it back.
    """
    answers: dict[str, Receipt | None] = {}
    async with (
        open_publisher(bus, topics, signer) as publisher,
        open_tail(bus, topics.receipts.tps) as records,
    ):
        names, is_reload = set(), any(isinstance(order, Reload) for order in orders)
        for order in orders:
            (payload,) = encode_chunks(replace(order, issued_ms=round(time.time() * 1000)))
            headers = signer.sign(payload) if signer else {}
            stages = topics.stages if isinstance(order, Reload) else ()
            for tp in (*stages, topics.route(order)):
                await publisher.confirm(await publisher.enqueue_raw(tp, [payload], headers))
            answers |= dict.fromkeys(map(str, stages or [topics.route(order)]))
            names.add(order_name(payload))
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s) as limit:
                async for receipt in _receipts(records, names):
                    was_awaited = receipt.stage in answers and answers[receipt.stage] is None
                    answers[receipt.stage] = receipt
                    all_answered = None not in answers.values()
                    if receipt.refusal if is_reload else all_answered:
                        break
                    # The number of gateways is unknown, so wait a fixed time for their receipts.
                    if all_answered and was_awaited:
                        limit.reschedule(asyncio.get_running_loop().time() + _GATEWAYS_S)
    return answers


async def _receipts(
    records: AsyncIterator[Record], orders: Collection[str]
) -> AsyncIterator[Receipt]:
    async for record in records:
        try:
            receipt = decode(record.value)
        except InputError:
            continue
        if isinstance(receipt, Receipt) and receipt.order in orders:
            yield receipt
