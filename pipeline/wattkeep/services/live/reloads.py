"""Keeps reloads in step with how one process was started."""

import logging
from dataclasses import replace

import msgspec

from wattkeep.bus.protocol import Bus
from wattkeep.bus.topics import Topics
from wattkeep.model.messages.commands import OperatorOrder, Reload
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.control.client import ControlClient
from wattkeep.services.control.orders import RELOAD_LEAD_S
from wattkeep.services.control.sending import send_orders
from wattkeep.wire.signing import Signer
from wattkeep.wire.site_config import decode_setup, encode_setup, setup_id

log = logging.getLogger(__name__)


def within_limit(limit_w: float | None, order: OperatorOrder) -> OperatorOrder:
    """A reload knows only the files, and must not lift `--limit`. Raises InputError."""
    if limit_w is None or not isinstance(order, Reload):
        return order
    new = decode_setup(order.setup)
    site = replace(new.site, limit_w=min(limit_w, new.site.limit_w))
    return msgspec.structs.replace(order, setup=encode_setup(SiteConfig(site, new.settings)))


async def back_to_own_setup(bus: Bus, own: SiteConfig, signer: Signer) -> None:
    """Stages do not go back to a set-up that a reload replaced, since on Kafka that is a worker
    with stale files. Here there is no other worker, so the files decide at each start.
    """
    now, latest = await ControlClient(bus, own, signer, 0).present()
    if setup_id(latest) != setup_id(own) and latest.partition_layout == own.partition_layout:
        log.info("The files and flags decide, in place of the set-up of the last run")
        order = Reload(now + RELOAD_LEAD_S, encode_setup(own))
        await send_orders(bus, Topics(bus.config, own.site), signer, [order], 0)
