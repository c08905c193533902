"""Reads the states and counters of ports, by the profiles for Ethernet and InfiniBand.

Only what a port says of its own link can blame that link. Timeouts and sequence errors arise
anywhere on a path, ECN marks are congestion, and corrected bits are how a fast link works.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from typing import NamedTuple

from wattkeep.ingest.formats.metrics.parsing import Metric, Value
from wattkeep.ingest.mapping.guessing.power_fields import amount
from wattkeep.model.messages.frames import Counter, PortState
from wattkeep.schema.deployment.gateway import Reads
from wattkeep.schema.profiles import ProfileRule, profiles

MACHINE_KEYS = ("host", "hostname", "switch", "node", "producer", "instance", "agent_host")
PORT_KEYS = ("interface_name", "interface", "ifname", "if_name", "ifdescr", "iface", "port", "nic")
DEVICE_KEY = "device"

# A switch's own name is better than that of the host which polled it.
_MACHINE_TAGS = ("agent_host", "source", *MACHINE_KEYS)
COUNTERS = {
    Reads.PORT_DOWNS: Counter.DOWNS,
    Reads.PORT_ERRORS: Counter.ERRORS,
    Reads.PORT_TRANSITIONS: Counter.TRANSITIONS,
}
_EXPORTED = re.compile(r"node_(?:infiniband|ethtool|network)_(.+?)(?:_total)?")
_OF_PORTS_ALONE = ("nic_port", "host_port", "ethtool")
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


def _coded_state(rule: ProfileRule, raw: Value) -> float | None:
    code = total(raw) if rule.up else None
    state = port_state(raw) if code is None else PortState.UP if code in rule.up else PortState.DOWN
    return PortState.ADMIN_DOWN if rule.administrative and state == PortState.DOWN else state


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


@lru_cache(maxsize=16_384)
def plain(name: str) -> str:
    """One spelling of `carrier-transitions`, `Carrier Transitions` and the like."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


@cache
def known_meanings(of_ports: bool) -> dict[str, CounterMeaning]:
    """What the profiles say of each name. More names count where ports are the subject."""
    return {
        field: CounterMeaning(
            partial(_coded_state, rule) if rule.reads is Reads.PORT_STATE else total,
            COUNTERS.get(rule.reads),
            rule.bits,
            rule.shows,
        )
        for profile in profiles()
        for rule in profile.rules
        if rule.reads in (Reads.PORT_STATE, *COUNTERS) or rule.shows
        if of_ports or not rule.only_of_ports
        for field in rule.fields
    }


def meaning_of(name: str, of_ports: bool) -> CounterMeaning | None:
    return known_meanings(of_ports).get(plain(name))


class PortField(NamedTuple):
    key: str
    name: str
    meaning: CounterMeaning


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
        PortField(key, name, meaning)
        for key, name in names
        if (meaning := meaning_of(name, of_ports))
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
