"""Reads NetBox's REST API."""

from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from wattkeep.ingest.formats.metrics.parsing import decode_json
from wattkeep.ingest.inventory.netbox.records import Equipment, Feed, Inventory, Outlet, Port
from wattkeep.ingest.sources.http_client import HttpClient
from wattkeep.model.errors import InputError, RunError
from wattkeep.schema.deployment.http_access import HttpAccess

MAX_OBJECTS = 2_000_000
TOKEN_VARIABLE = "NETBOX_TOKEN"
_FLAG = "--netbox"
_PAGE = 1000
_TIMEOUT_S = 120


async def fetch_inventory(url: str, access: HttpAccess, site: str | None) -> Inventory:
    """`site` is the slug of one of NetBox's sites. Raises InputError or RunError."""
    headers = access.headers(_FLAG)
    if headers and not headers["Authorization"].startswith("Bearer nbt_"):
        # Tokens from before NetBox 4.5 have a scheme of their own.
        headers["Authorization"] = headers["Authorization"].replace("Bearer", "Token", 1)
    client = HttpClient(
        url.rstrip("/").removesuffix("/api"), headers, access.tls(_FLAG), _FLAG, _TIMEOUT_S
    )
    found, wanted = Inventory(client.name), {"site": site} if site else {}
    async with client:
        try:
            async for each in _listed(client, "power-panels", wanted):
                found.sites.add(each["site"]["slug"])
            async for each in _listed(client, "power-feeds", wanted):
                found.feeds.append(_feed(each))
            async for each in _listed(client, "devices", wanted):
                model, rack = each["device_type"], _name(each["rack"])
                description = model.get("description") or ""
                found.equipment.append(Equipment(_name(each), rack, model["model"], description))
            async for each in _listed(client, "power-outlets", wanted):
                own = _name(each["device"]), _name(each["power_port"]), _choice(each["feed_leg"])
                found.outlets.append(Outlet(*own, _cabled_ports(each)))
            async for each in _listed(client, "power-ports", wanted):
                found.draw_w[_port(each)] = each["allocated_draw"] or each["maximum_draw"]
        except (KeyError, TypeError, AttributeError, ValueError):
            raise InputError(
                f"{_FLAG}: {client.name} does not answer as NetBox does; give the URL under which "
                "/api lies"
            ) from None
    return found


async def _listed(client: HttpClient, kind: str, wanted: Mapping[str, str]) -> AsyncIterator[Any]:
    query, asked, count = {**wanted, "limit": str(_PAGE)}, set[str](), 0
    while True:
        status, body = await client.fetch(f"/api/dcim/{kind}/", query)
        if status in (401, 403):
            raise InputError(
                f"{_FLAG}: {client.name} refuses access ({status}); put a token that may view "
                f"{kind} in {TOKEN_VARIABLE}, or name its file with --token-file"
            )
        if status == 400 and wanted:
            raise InputError(f'--netbox-site: NetBox has no site with the slug "{wanted["site"]}"')
        if status >= 500 or status == 429:
            raise RunError(f"{_FLAG}: {client.name} answered {status}; try again later")
        page = decode_json(body)
        for each in page["results"]:
            yield each
        if not page["next"]:
            return
        # Behind a proxy, `next` may name another host. The token goes only to the one given.
        following, count = urlsplit(page["next"]).query, count + len(page["results"])
        if following in asked or not page["results"] or count > MAX_OBJECTS:
            raise RunError(f"{_FLAG}: the pages of {kind} do not end; choose a --netbox-site")
        asked.add(following)
        query = {**wanted, **dict(parse_qsl(following))}


def _feed(each: Mapping[str, Any]) -> Feed:
    return Feed(
        name=_name(each),
        panel=_name(each["power_panel"]),
        rack=_name(each["rack"]),
        status=_choice(each["status"]),
        is_three_phase=_choice(each["phase"]) == "three-phase",
        voltage_v=abs(float(each["voltage"])),
        current_a=float(each["amperage"]),
        derate=float(each["max_utilization"]) / 100,
        ports=_cabled_ports(each),
    )


def _cabled_ports(each: Mapping[str, Any]) -> tuple[Port, ...]:
    is_port = each["connected_endpoints_type"] == "dcim.powerport"
    return tuple(map(_port, each["connected_endpoints"] or ())) if is_port else ()


def _port(each: Mapping[str, Any]) -> Port:
    return Port(_name(each["device"]), _name(each))


def _name(each: Mapping[str, Any] | None) -> str:
    """A device need not have a name."""
    return str(each["name"] or each["display"]) if each else ""


def _choice(each: Mapping[str, str] | None) -> str:
    return each["value"] if each else ""
