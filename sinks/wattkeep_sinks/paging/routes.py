"""From the deployment file to routes. All that can be wrong with one shows here, at the start."""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path

from wattkeep.model.errors import InputError, unknown
from wattkeep.model.messages.conditions import Severity
from wattkeep.model.topology.places import Places, matches
from wattkeep.schema.alert_rules import RULES
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.schema.deployment.paging import ReceiverConfig, Selection
from wattkeep.schema.documents import Location, Problem, refuse_lines
from wattkeep_sinks.paging.alertmanager import Alertmanager
from wattkeep_sinks.paging.chat import Chat
from wattkeep_sinks.paging.local import Function, Program
from wattkeep_sinks.paging.receiver import Receiver
from wattkeep_sinks.paging.route import Route
from wattkeep_sinks.paging.webhook import Webhook


def make_routes(deployment: Deployment, places: Places, own_rules: Collection[str]) -> list[Route]:
    """One for each receiver, and for each peer of an Alertmanager. Raises InputError."""
    document, rules = deployment.document, [*RULES, *own_rules]
    errors = [f"{document.place(at)}: {cause}" for at, cause in _slips(deployment, places, rules)]
    routes: list[Route] = []
    for i, config in enumerate(deployment.receivers):
        name = config.name or f"{config.type} {i + 1}"
        try:
            receivers = _receivers(deployment, ("receivers", i), config)
        except InputError as error:
            errors.append(str(error))
        except ValueError as error:
            errors.append(f"{document.place(('receivers', i))}: {name}: {error}")
        else:
            for peer, (target, receiver) in enumerate(receivers.items(), 1):
                identity: object = target, config.rules, config.places, config.severity.value
                if config.name:
                    identity = config.name, target * (len(receivers) > 1)
                key = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
                key += "+" * sum(route.key.startswith(key) for route in routes)
                routes.append(
                    Route(name + f", peer {peer}" * (peer > 1), config, receiver, key=key)
                )
    refuse_lines(errors)
    return routes


def _receivers(deployment: Deployment, at: Location, config: ReceiverConfig) -> dict[str, Receiver]:
    """By where they send."""
    folder, timeout_s = Path(deployment.folder or "").absolute(), config.timeout_s
    if config.command:
        return {repr(config.command): Program(config.command, folder, timeout_s)}
    if config.function:
        return {config.function: Function(config.function, folder, timeout_s)}
    url = config.url or deployment.secret(at, "url", config.url_env, config.url_file)
    if config.type == "apprise":
        return {url: Chat(url, timeout_s)}
    if config.type == "alertmanager":
        return {peer: Alertmanager(peer, timeout_s) for peer in url.split() or [url]}
    secrets = deployment.secret(at, "secret", config.secret_env, config.secret_file)
    return {url: Webhook(url, secrets, timeout_s)}


def _slips(deployment: Deployment, places: Places, rules: Collection[str]) -> Iterator[Problem]:
    """A misspelt name would quietly route nothing."""
    selections: list[tuple[Location, Selection]] = [
        *((("receivers", i), each) for i, each in enumerate(deployment.receivers)),
        *((("paging", "silences", i), each) for i, each in enumerate(deployment.paging.silences)),
    ]
    for at, selection in selections:
        for i, pattern in enumerate(selection.rules):
            if not any(matches(rule, [pattern]) for rule in rules):
                yield (*at, "rules", i), unknown("rule", pattern, rules)
        for i, pattern in enumerate(selection.places):
            box = pattern.partition("/")[0]
            if not any(matches(name, [pattern, box]) for name in places.names):
                yield (*at, "places", i), unknown("place", pattern, places.names)
    for key in deployment.paging.hold:
        if key not in (known := [*Severity, *rules]):
            yield ("paging", "hold", key), unknown("rule or severity", key, known)
