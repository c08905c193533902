"""What `ethtool -S` prints. It names neither its port nor the time, so the file's name must do."""

import re

from wattkeep.ingest.formats.ports.log import Port, PortLog
from wattkeep.ingest.formats.tables.header import names_energy, names_power
from wattkeep.ingest.formats.text import Text
from wattkeep.ingest.mapping.ports import PortField, meaning_of, plain

_HEADING = "NIC statistics:"
_COUNTER = re.compile(r"\s*+([A-Za-z\[][^:,=]*+):\s++(\d++)\s*+")


def is_ethtool(head: list[str]) -> bool:
    written = [line.strip() for line in head if line.strip()]
    names = [match[1] for match in map(_COUNTER.fullmatch, written) if match]
    if 2 * len(names) <= len(written):
        return False
    if _HEADING in written:
        return True
    of_power = any(names_power(name) or names_energy(name) for name in names)
    return not of_power and any(name.startswith("rx_") or meaning_of(name, False) for name in names)


def read_ethtool(text: Text, log: PortLog) -> None:
    port, others = Port(text.label, ""), set()
    for chunk in text.chunks():
        for number, line in enumerate(chunk.data.decode().split("\n"), chunk.first_line):
            if (match := _COUNTER.fullmatch(line)) is None:
                continue
            if meaning := meaning_of(match[1], False):
                field = PortField(match[1], plain(match[1]), meaning)
                log.add(f"{text.source}:{number}", None, port, field, match[2], chunk.unfinished)
            else:
                others.add(match[1])
    log.other_counters += len(others)
    log.assume(format="ethtool -S")
