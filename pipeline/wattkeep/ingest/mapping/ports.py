"""What the names and values of port counters mean, to `replay` and the gateway alike.

Only what a port says of its own link can blame that link. Timeouts and sequence errors arise
anywhere on a path, ECN marks are congestion, and corrected bits are how a fast link works.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

from wattkeep.ingest.formats.metrics.parsing import Metric, Value
from wattkeep.ingest.mapping.guessing.power_fields import amount
from wattkeep.model.messages.frames import Counter, PortState

MACHINE_KEYS = ("host", "hostname", "switch", "node", "producer", "instance", "agent_host")
PORT_KEYS = ("interface_name", "interface", "ifname", "if_name", "ifdescr", "iface", "port", "nic")
DEVICE_KEY = "device"

# A switch's own name is better than that of the host which polled it.
_MACHINE_TAGS = ("agent_host", "source", *MACHINE_KEYS)
_EXPORTED = re.compile(r"node_(?:infiniband|ethtool|network)_(.+?)(?:_total)?")
_OF_PORTS_ALONE = ("nic_port", "ethtool")
_UNSAID = frozenset({"", "nan", "n/a", "unknown", "-"})
_STATES = {
    word: state
    for state, words in {
        PortState.UP: "1 true ok up on good active enabled warning connected linkup",
        PortState.DOWN: "0 false down off failed fault critical absent notconnect notpresent "
        "lowerlayerdown lower_layer_down not_present dormant testing init armed polling "
        "err_disabled err_disable error_disable not_ready",
        PortState.ADMIN_DOWN: "admin_down administratively_down disabled shutdown",
    }.items()
    for word in words.split()
}
_STATE_PREFIX = re.compile(r"^(?:im-state-|\d: )")


@lru_cache(maxsize=256, typed=True)
def port_state(raw: Value) -> float | None:
    """None is no value. Raises ValueError, as all that read a state do."""
    word = str(raw).strip().lower().removesuffix(".0")
    if word in _UNSAID:
        return None
    state = _STATES.get(re.sub("[- ]", "_", _STATE_PREFIX.sub("", word)))
    if state is None:
        raise ValueError(f'"{word[:40]}" is not a state; write 1, ok or up, and 0, failed or down')
    return state


def total(raw: Value) -> float | None:
    number, _ = amount(raw)
    return number if number >= 0 else None


def _coded_state(*up_codes: int) -> Callable[[Value], float | None]:
    def convert(raw: Value) -> float | None:
        code = total(raw)
        if code is None:
            return port_state(raw)
        return PortState.UP if code in up_codes else PortState.DOWN

    return convert


_snmp_state = _coded_state(1)


def _admin_state(raw: Value) -> float | None:
    state = _snmp_state(raw)
    return PortState.ADMIN_DOWN if state == PortState.DOWN else state


class CounterMeaning(NamedTuple):
    """What one field says of its port."""

    convert: Callable[[Value], float | None] = total
    counter: Counter | None = None
    bits: int | None = None
    """Of a counter that stops at its maximum."""
    aside: str = ""
    """Of a counter that blames no link: what its rise shows instead."""

    @property
    def is_state(self) -> bool:
        return self.counter is None and not self.aside


def _named(*entries: tuple[str, CounterMeaning]) -> dict[str, CounterMeaning]:
    return {name: sense for names, sense in entries for name in names.split()}


_SENSES = _named(
    (
        "line_state link_state oper_state oper_status operstate port_state",
        CounterMeaning(port_state),
    ),
    ("ifoperstatus", CounterMeaning(_snmp_state)),
    ("admin_state admin_status ifadminstatus interface_up", CounterMeaning(_admin_state)),
    ("link_downed", CounterMeaning(counter=Counter.DOWNS, bits=8)),
    (
        "link_down_events_phy carrier_down_changes carrier_down_count",
        CounterMeaning(counter=Counter.DOWNS),
    ),
    ("carrier_transitions carrier_changes", CounterMeaning(counter=Counter.TRANSITIONS)),
    (
        "symbol_error port_rcv_errors port_errors_received",
        CounterMeaning(counter=Counter.ERRORS, bits=16),
    ),
    ("link_error_recovery", CounterMeaning(counter=Counter.ERRORS, bits=8)),
    (
        "rx_crc_errors rx_crc_errors_phy rx_crc_errors_nic rx_symbol_err_phy rx_errors crc_errors "
        "input_errors in_errors in_fcs_errors ifinerrors err_in receive_errs",
        CounterMeaning(counter=Counter.ERRORS),
    ),
    (
        "local_ack_timeout_err local_ack_timeout_errors packet_seq_err packet_sequence_errors",
        CounterMeaning(aside="loss somewhere on a path"),
    ),
    ("np_ecn_marked_roce_packets", CounterMeaning(aside="congestion")),
    ("rx_corrected_bits_phy", CounterMeaning(aside="errors that were corrected")),
)
# These could be said of anything, so they count only where ports are known to be the subject.
_PLAIN_SENSES = _named(
    ("up link state status", CounterMeaning(port_state)),
    ("state_id", CounterMeaning(_coded_state(4, 5))),
    ("downs", CounterMeaning(counter=Counter.DOWNS)),
    ("transitions", CounterMeaning(counter=Counter.TRANSITIONS)),
    ("errors", CounterMeaning(counter=Counter.ERRORS)),
)


@lru_cache(maxsize=16_384)
def plain(name: str) -> str:
    """One spelling of `carrier-transitions`, `Carrier Transitions` and the like."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def sense_of(name: str, of_ports: bool) -> CounterMeaning | None:
    return _SENSES.get(plain(name)) or (_PLAIN_SENSES.get(plain(name)) if of_ports else None)


class PortField(NamedTuple):
    key: str
    name: str
    sense: CounterMeaning


def port_fields(metric: Metric) -> tuple[PortField, ...]:
    return _port_fields(metric.name, tuple(metric.fields))


@lru_cache(maxsize=4096)
def _port_fields(metric: str, keys: tuple[str, ...]) -> tuple[PortField, ...]:
    exported = _EXPORTED.fullmatch(metric)
    # node_exporter spells out ethtool's "rx".
    own = re.sub("^received_", "rx_", exported[1]) if exported else metric
    names = ((key, plain(own if key == "value" else key)) for key in keys)
    of_ports = bool(exported) or metric in _OF_PORTS_ALONE
    return tuple(
        PortField(key, name, sense) for key, name in names if (sense := sense_of(name, of_ports))
    )


def port_of(metric: Metric) -> tuple[str, str]:
    """The host or switch, and the port's name there. Either is empty if no tag gives it."""
    tags = {plain(key): value for key, value in metric.tags.items()}
    port = "/".join(filter(None, (tags.get(DEVICE_KEY), _first(tags, PORT_KEYS))))
    if metric.name == "nic_port":
        machine, _, rest = port.partition("/")
        return (machine, rest) if rest else ("", port)
    return re.sub(r"(?<!:):\d+$", "", _first(tags, _MACHINE_TAGS)), port


def _first(tags: Mapping[str, str], keys: tuple[str, ...]) -> str:
    return next((tags[key] for key in keys if tags.get(key)), "")
