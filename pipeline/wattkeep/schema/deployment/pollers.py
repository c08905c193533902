"""The parts of the deployment file that say what the gateway polls, and where it listens."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import parse_qs, quote, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from wattkeep.model.units import PositiveSeconds
from wattkeep.model.validation import Name, Schema
from wattkeep.schema.deployment.agent import BmcAccess
from wattkeep.schema.deployment.http_access import HttpAccess, ServerToken
from wattkeep.schema.deployment.kafka_security import File
from wattkeep.schema.device_profiles import WordOrder
from wattkeep.schema.host_ranges import count_hosts, expand_hosts
from wattkeep.schema.references import PlainUrl, Variable, split_address
from wattkeep.schema.site.entries import HostList

DEVICE = "{device}"
_HOST = "{host}"
_SELECTOR = re.compile(
    r"""(?:[A-Za-z_:][\w:]*+)?\s*+(?:\{(?:[^"'{}]|"(?:[^"\\]|\\.)*+"|'[^']*+')*+\})?"""
)
_INLINE_SECRETS = ("community", "password", "auth_password", "privacy_password", "token")


def _address(text: str) -> str:
    split_address(text.replace(DEVICE, "device"))
    return text


def _listening_address(text: str) -> str:
    address = f"127.0.0.1:{text}" if text.isdecimal() else text
    if split_address(address)[1] is None:
        raise ValueError("the port is missing; write it like 8186 or 10.0.0.5:8186")
    return address


def _selector(query: str) -> str:
    if not _SELECTOR.fullmatch(query.strip()):
        raise ValueError(
            f'"{query[:80]}" is more than a metric with labels, and a calculation would hide a '
            "sensor that has died; select the raw series, and add them up or scale them by a rule"
        )
    return query.strip()


def _upper(value: object) -> object:
    return value.upper().replace("-", "") if isinstance(value, str) else value


Address = Annotated[str, AfterValidator(_address)]


class Polled(Schema):
    interval_s: PositiveSeconds = Field(1.0, ge=0.05, le=3600)
    timeout_s: PositiveSeconds = Field(2.0, le=60)

    @model_validator(mode="before")
    @classmethod
    def _no_secret_inside(cls, value: object) -> object:
        for key in _INLINE_SECRETS:
            if isinstance(value, dict) and key in value and f"{key}_env" in cls.model_fields:
                raise ValueError(
                    f"a secret does not belong here; name it with {key}_env or {key}_file"
                )
        return value


class ScrapeConfig(HttpAccess, Polled):
    urls: tuple[PlainUrl, ...] = Field(min_length=1)
    hosts: HostList | None = None
    """Names or ranges, each of which takes the place of `{host}` in the URLs."""

    @model_validator(mode="after")
    def _hosts_have_a_place(self) -> Self:
        if self.hosts and not all(_HOST in url for url in self.urls):
            raise ValueError(f'with hosts, write each URL like "http://{_HOST}:9400/metrics"')
        return self

    @property
    def endpoints(self) -> list[tuple[str, str]]:
        """Each URL, with the `instance` that it is about."""
        hosts = expand_hosts(self.hosts or "")
        return [
            (filled := url.replace(_HOST, quote(host, safe="")), _instance(url, filled, host))
            for url in self.urls
            for host in hosts
        ] or [(url, _instance(url, url, "")) for url in self.urls]


def _instance(pattern: str, url: str, host: str) -> str:
    """An exporter that answers for others is told which by `target`, or by `{host}`."""
    parts = urlsplit(url)
    if host and _HOST not in urlsplit(pattern).netloc:
        return host
    return parse_qs(parts.query).get("target", [parts.netloc])[0]


class PrometheusConfig(HttpAccess, Polled):
    url: PlainUrl
    queries: tuple[Annotated[Name, AfterValidator(_selector)], ...] = Field(min_length=1)
    """Each a metric's name, labels in braces, or both."""


class DeviceEntry(Polled):
    device: HostList
    """The site's names for the devices, or a range of them."""
    profile: Name
    """A built-in one, or a file."""

    @property
    def target(self) -> str:
        """Where a device is reached, with `{device}` for its name."""
        raise NotImplementedError

    @model_validator(mode="after")
    def _one_target_each(self) -> Self:
        if not (count := count_hosts(self.device)):
            raise ValueError('`device` names nothing; write it like r1-a or "r[1-4]-a"')
        if count > 1 and DEVICE not in self.target:
            raise ValueError(f"several devices cannot share an address; put {DEVICE} in it")
        return self


class PartsEntry(DeviceEntry):
    unit: int = Field(1, ge=1, le=255)
    """Which of several units behind one address, from 1."""
    inlet: int = Field(1, ge=1, le=255)
    """Which of a unit's cords or coolant connectors, from 1."""
    branches: dict[Annotated[int, Field(ge=1, le=255)], Name] = Field(default_factory=dict)
    """From a branch breaker's number to the site's name for it, in which `{device}` may stand."""


class SnmpConfig(PartsEntry):
    address: Address
    """A host, with a port unless that is 161."""
    community_env: Variable | None = None
    community_file: File | None = None
    """For version 2c."""
    user: Name | None = None
    """For version 3."""
    auth_protocol: Annotated[
        Literal["MD5", "SHA", "SHA224", "SHA256", "SHA384", "SHA512"], BeforeValidator(_upper)
    ] = "SHA"
    auth_password_env: Variable | None = None
    auth_password_file: File | None = None
    privacy_protocol: Annotated[
        Literal["DES", "AES", "AES192", "AES256"], BeforeValidator(_upper)
    ] = "AES"
    privacy_password_env: Variable | None = None
    privacy_password_file: File | None = None
    """Unset, version 3 signs its messages and does not encrypt them."""
    context: Name | None = None

    @property
    def target(self) -> str:
        return self.address

    @model_validator(mode="after")
    def _one_version(self) -> Self:
        named = {key for key, value in self if value and key.endswith(("_env", "_file"))}
        secrets = [key.rpartition("_")[0] for key in named]
        is_v2c = secrets == ["community"] and not (self.user or self.context)
        if not (
            is_v2c or (self.user and "auth_password" in secrets and "community" not in secrets)
        ):
            raise ValueError(
                "give community_env or community_file for version 2c, or else user with "
                "auth_password_env or auth_password_file for version 3"
            )
        return self


class ModbusConfig(DeviceEntry):
    address: Address
    """A host, with a port unless that is 502."""
    unit_id: int = Field(1, ge=0, le=255)
    word_order: WordOrder | None = None
    """Unset, it is the profile's."""

    @property
    def target(self) -> str:
        return self.address


class RedfishConfig(PartsEntry, BmcAccess):
    url: PlainUrl
    psus: int | None = Field(None, ge=1, le=64)
    """For a power shelf: how many PSUs it holds. Its `device` is the rack."""
    first_psu: int = Field(1, ge=1, le=1000)
    """The rack's number for the shelf's first PSU."""
    timeout_s: PositiveSeconds = Field(5.0, le=60)

    @property
    def target(self) -> str:
        return self.url


class ListenerConfig(ServerToken):
    address: Annotated[str, AfterValidator(_listening_address)]
    """A port on 127.0.0.1, or a host and a port. Beyond loopback it needs a token."""
