"""Reads this host's InfiniBand and RoCE ports from sysfs."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_OF_INFINIBAND = {
    name: f"counters/{name}"
    for name in ("link_downed", "symbol_error", "link_error_recovery", "port_rcv_errors")
}
_OF_ETHERNET = {
    "carrier_down_count": "carrier_down_count",
    "rx_crc_errors": "statistics/rx_crc_errors",
}


def read_host_ports(sysfs: Path) -> Iterator[tuple[str, dict[str, int]]]:
    """Each port with its fields. A RoCE port goes by its interface, as LLDP names it."""
    for port in sorted(sysfs.glob("class/infiniband/*/ports/*")):
        device = port.parents[1]
        if _text(port / "link_layer") != "Ethernet":
            yield (
                f"{device.name}/{port.name}",
                _numbers(port, {"state_id": "state", **_OF_INFINIBAND}),
            )
            continue
        for interface in sorted(device.glob("device/net/*")):
            # IF-MIB's numbers, in which 1 is up.
            state = {"up": 1, "down": 2, "lowerlayerdown": 7}.get(_text(interface / "operstate"))
            known = {"ifoperstatus": state} if state else {}
            yield interface.name, known | _numbers(interface, _OF_ETHERNET)


def _numbers(folder: Path, files: Mapping[str, str]) -> dict[str, int]:
    """A state reads like `4: ACTIVE`. What a driver does not give is left out."""
    texts = {name: _text(folder / file).partition(":")[0] for name, file in files.items()}
    return {name: int(text) for name, text in texts.items() if text.isdecimal()}


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace").strip()
    return ""
