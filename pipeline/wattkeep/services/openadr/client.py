"""The conversation with the utility's server, through openleadr.

Its own `run` gives up on a server that is down at the start, and opts out when a handler fails. So
each round asks for all events instead, and one that cannot be judged yet is simply not answered.
"""

import asyncio
import logging
import ssl
import warnings
from typing import Any

from wattkeep.model.errors import InputError, RunError, install_hint, os_cause
from wattkeep.schema.deployment.openadr import OpenAdrConfig
from wattkeep.services.openadr.booker import Booker
from wattkeep.services.openadr.events import Event
from wattkeep.system.retry import reconnect_forever

log = logging.getLogger(__name__)

_OK = 200
_LONGEST_POLL_S, _LONGEST_WAIT_S = 3600.0, 8.0


async def follow_events(config: OpenAdrConfig, place: str, booker: Booker) -> None:
    """Until cancelled. Raises InputError if it cannot begin."""
    client = _client(config, place)

    async def session() -> None:
        answered: set[tuple[str, int]] = set()
        await _register(client)
        log.info("Registered with %s as %s", config.url, config.name)
        while True:
            reply = await _ask(client.request_event(), "its events")
            events = [Event.of(each) for each in reply.get("events") or ()]
            for event, opted_in in await _judged(booker, events):
                if event.wants_answer and (event.id, event.modification) not in answered:
                    choice = "optIn" if opted_in else "optOut"
                    await client.created_event(
                        reply["request_id"], event.id, choice, event.modification
                    )
                    answered.add((event.id, event.modification))
            answered &= {(each.id, each.modification) for each in events}
            if (await client.poll())[0] in (
                "oadrRequestReregistration",
                "oadrCancelPartyRegistration",
            ):
                raise RunError("the server wants a new registration")
            asked_s = min(client.poll_frequency.total_seconds(), _LONGEST_POLL_S)
            await asyncio.sleep(config.poll_s or max(asked_s, 1))

    try:
        await reconnect_forever("OpenADR", session, longest_s=_LONGEST_WAIT_S)
    finally:
        if client.client_session:
            await client.stop()


async def _judged(booker: Booker, events: list[Event]) -> list[tuple[Event, bool]]:
    try:
        return await booker.follow(events)
    except (RunError, InputError) as error:
        log.warning("Events wait for the site: %s", error)
        return []


async def _register(client: Any) -> None:
    client.registration_id = None
    await _ask(client.create_party_registration(ven_id=client.ven_id), "a registration")
    if not client.registration_id:
        raise RunError("the server does not know this client; check openadr.name")
    # The standard wants this even of a client that offers no reports.
    await client.register_reports([])


async def _ask(request: Any, what: str) -> dict[str, Any]:
    kind, reply = await request or (None, None)
    if kind is None or reply is None:
        raise RunError(f"asked for {what}, the server gave no sound answer")
    if (code := (reply.get("response") or {}).get("response_code", _OK)) != _OK:
        raise RunError(f"asked for {what}, the server answered {code}")
    return dict(reply)


def _client(config: OpenAdrConfig, place: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            from openleadr import OpenADRClient
    except ImportError:
        raise InputError(f"{place}: it needs openleadr; {install_hint('openadr')}") from None
    # It logs whole messages, and each failed try.
    logging.getLogger("openleadr").setLevel(logging.CRITICAL)
    files = {"cert": config.cert_file, "key": config.key_file, "ca_file": config.ca_file}
    try:
        if config.cert_file:
            tls = ssl.create_default_context(cafile=config.ca_file)
            tls.load_cert_chain(config.cert_file, config.key_file, password="")
        return OpenADRClient(
            config.name,
            config.url,
            vtn_fingerprint=config.fingerprint,
            show_fingerprint=False,
            **files,
        )
    except ssl.SSLError:
        raise InputError(
            f"{place}: its files are no PEM certificates and open key that fit"
        ) from None
    except OSError as error:
        raise InputError(f"{place}: one of its files cannot be read: {os_cause(error)}") from None
