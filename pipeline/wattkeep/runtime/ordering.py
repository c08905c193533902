"""Sends an operator's orders to their stages, and waits for the answers."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from wattkeep.model.commands import OperatorOrder, Receipt, Reload
from wattkeep.model.deployment import KafkaConfig
from wattkeep.model.errors import InputError
from wattkeep.runtime.orders import order_name
from wattkeep.transport.publisher import open_publisher
from wattkeep.transport.readers import open_tail
from wattkeep.transport.topics import Topics
from wattkeep.wire.chunks import encode_chunks
from wattkeep.wire.codec import decode
from wattkeep.wire.signing import Signer

GATEWAY = "gateway"
_GATEWAY_S = 1.0


async def send_orders(
    config: KafkaConfig,
    topics: Topics,
    signer: Signer | None,
    orders: Sequence[OperatorOrder],
    wait_s: float,
) -> dict[str, Receipt | None]:
    """The answer of each stage that was addressed. Raises InputError or RunError."""
    answers: dict[str, Receipt | None] = {}
    async with (
        open_publisher(config, topics, signer) as publisher,
        open_tail(config, topics.receipts) as records,
    ):
        names, is_reload = set(), any(isinstance(order, Reload) for order in orders)
        for order in orders:
            (payload,) = encode_chunks(replace(order, issued_ms=round(time.time() * 1000)))
            headers = signer.sign(payload) if signer else {}
            stages = topics.stages if isinstance(order, Reload) else ()
            for place in (*stages, topics.place(order)):
                await publisher.confirm(await publisher.enqueue_raw(place, [payload], headers))
            answers |= dict.fromkeys(map(str, stages or [topics.place(order)]))
            names.add(order_name(payload))
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s) as limit:
                while None in answers.values() or (is_reload and GATEWAY not in answers):
                    with suppress(InputError):
                        receipt = decode((await anext(records)).value)
                        if isinstance(receipt, Receipt) and receipt.order in names:
                            answers[receipt.stage] = receipt
                            # There may be no gateway, so it gets only a moment more.
                            if None not in answers.values():
                                limit.reschedule(asyncio.get_running_loop().time() + _GATEWAY_S)
    return answers
