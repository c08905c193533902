"""One node's neighbours, as `lldpcli -f json show neighbors` prints them, or with `-f json0`."""

import json
from collections.abc import Iterator
from typing import Any

from wattkeep.ingest.inventory.cables.listing import CableListing, ListedCable
from wattkeep.model.errors import InputError
from wattkeep.model.fabric.cabling import End


def read_lldp(text: str, source: str, node: str) -> CableListing:
    """The output does not name the `node` that it came from. Raises InputError."""
    listing = CableListing()
    try:
        for section in _items(json.loads(text)["lldp"]):
            for port, neighbour in _named(section.get("interface")):
                ((name, chassis),) = _named(neighbour["chassis"])
                (its_port,) = _items(neighbour["port"])
                other = End(name.partition(".")[0] or _value(chassis["id"]), _port_name(its_port))
                listing.cables.append(ListedCable(End(node, port), other, None, source))
    except json.JSONDecodeError as error:
        raise InputError(f"{source}:{error.lineno}: this is not whole JSON; save it anew") from None
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        raise InputError(
            f"{source}: this lists no LLDP neighbours; save `lldpcli -f json show neighbors`"
        ) from None
    return listing


def _items(value: Any) -> list[Any]:
    """`json` leaves out the list around a single item, and `json0` never does."""
    return value if isinstance(value, list) else [value] if value else []


def _named(value: Any) -> Iterator[tuple[str, Any]]:
    """`json` makes a name the key of its item, and `json0` a field."""
    for item in _items(value):
        if "id" in item or "via" in item:
            yield _value(item.get("name", "")), item
        else:
            yield from item.items()


def _value(field: Any) -> str:
    first = next(iter(_items(field)), "")
    return str(first["value"] if isinstance(first, dict) else first)


def _port_name(port: Any) -> str:
    """A Linux host gives its MAC address as the port's id, and the name as its description."""
    (identity,) = _items(port["id"])
    is_name = identity["type"] in ("ifname", "ifalias", "local")
    return _value(identity if is_name or "descr" not in port else port["descr"])
