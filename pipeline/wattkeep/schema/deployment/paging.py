"""The `receivers` and `paging` sections of the deployment file."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, Field, field_validator, model_validator

from wattkeep.model.messages.conditions import Severity
from wattkeep.model.units import PositiveSeconds, Ticks
from wattkeep.model.validation import Name, Period, Schema
from wattkeep.schema.references import Variable

Event: TypeAlias = Literal["alert", "reroute", "heartbeat"]

_URL_KEYS = {"url", "url_env", "url_file"}
_KEYS = {
    "webhook": {*_URL_KEYS, "secret_env", "secret_file"},
    "alertmanager": _URL_KEYS,
    "apprise": _URL_KEYS,
    "command": {"command"},
    "python": {"function"},
}
_EVENTS: dict[str, tuple[Event, ...]] = {
    "alertmanager": ("alert", "heartbeat"),
    "apprise": ("alert",),
}
# `no-data` waits out a takeover. `info` waits until an overload would have shown, so that one
# which caps cannot hold is told once, as critical.
DEFAULT_HOLD_S = {"critical": 3, "warning": 10, "info": 35, "no-data": 30}
# These have waited already, or will not pass by themselves.
DEFAULT_HOLD_S |= {"no-commands": 0, "site-unsafe": 0}


def _no_nul(word: str) -> str:
    if "\0" in word:
        raise ValueError("an argument cannot hold a NUL")
    return word


class Selection(Schema):
    """Alerts by rule and place. `*` in a name stands for any text."""

    rules: tuple[Name, ...] = Field(("*",), min_length=1)
    places: tuple[Name, ...] = Field(("*",), min_length=1)
    """A place takes in all that is under it."""


class ReceiverConfig(Selection):
    name: Name | None = None
    type: Literal["webhook", "alertmanager", "apprise", "command", "python"] = "webhook"
    url: str | None = Field(None, repr=False)
    url_env: Variable | None = None
    url_file: Name | None = None
    secret_env: Variable | None = None
    secret_file: Name | None = None
    command: tuple[Annotated[str, AfterValidator(_no_nul)], ...] | None = Field(None, min_length=1)
    function: Name | None = None
    timeout_s: PositiveSeconds = Field(10.0, le=600)
    severity: Severity = Severity.INFO
    """The lowest that it gets."""
    events: tuple[Event, ...] = Field(("alert",), min_length=1)

    @field_validator("url", mode="before")
    @classmethod
    def _peers(cls, value: object) -> object:
        is_list = isinstance(value, list) and all(isinstance(each, str) for each in value)
        return " ".join(value) if isinstance(value, list) and is_list else value

    @field_validator("command", mode="before")
    @classmethod
    def _no_shell(cls, value: object) -> object:
        if isinstance(value, str):
            raise ValueError("no shell runs it, so give a list, like [./page.sh, --urgent]")
        return value

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        own = _KEYS[self.type]
        given = {key for keys in _KEYS.values() for key in keys if getattr(self, key) is not None}
        if foreign := sorted(given - own):
            raise ValueError(f"{foreign[0]} is not for `type: {self.type}`; check the type")
        if own >= _URL_KEYS and len(given & _URL_KEYS) != 1:
            raise ValueError("give exactly one of url, url_env and url_file")
        if not given:
            raise ValueError(f'"{min(own)}" is missing')
        if other := sorted(set(self.events) - set(_EVENTS.get(self.type, self.events))):
            raise ValueError(f"`type: {self.type}` takes no {other[0]} events; use a webhook")
        return self


class SilenceConfig(Period, Selection):
    comment: str | None = None


class PagingConfig(Schema):
    hold: dict[Name, Ticks] = Field(default_factory=dict)
    """By rule or severity, how long an alert must stand before anyone is told."""
    gather_s: Ticks = 30
    """Like alerts under one MSB that begin within this time are one incident."""
    heartbeat_s: PositiveSeconds = Field(60.0, ge=1, le=86400)
    silences: tuple[SilenceConfig, ...] = ()

    def hold_s(self, rule: str, severity: Severity) -> int:
        for holds in (self.hold, DEFAULT_HOLD_S):
            for key in (rule, severity.value):
                if key in holds:
                    return holds[key]
        raise AssertionError(severity)
