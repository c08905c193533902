"""The keys of the deployment file: the one `--config` that every command shares."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    WrapSerializer,
    field_validator,
    model_validator,
)

from wattkeep.model.units import PositiveSeconds
from wattkeep.model.validation import Name, Schema, Version
from wattkeep.schema.deployment.agent import AgentConfig
from wattkeep.schema.deployment.gateway import JobsConfig, Rule
from wattkeep.schema.deployment.kafka_security import SaslConfig, TlsConfig, tls_switch
from wattkeep.schema.deployment.openadr import OpenAdrConfig
from wattkeep.schema.deployment.paging import PagingConfig, ReceiverConfig
from wattkeep.schema.deployment.pollers import (
    ListenerConfig,
    ModbusConfig,
    Polled,
    PrometheusConfig,
    RedfishConfig,
    ScrapeConfig,
    SnmpConfig,
)
from wattkeep.schema.deployment.ports import InfinibandConfig
from wattkeep.schema.deployment.run import RunConfig
from wattkeep.schema.references import Url, Variable

_BROKER = re.compile(r"(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\]):([0-9]{1,5})")
# The title of a private key in PEM, or how the body of every Ed25519 one begins.
_PRIVATE_KEY = re.compile(r"PRIVATE KEY|MC4CAQAwBQYDK2Vw")

USUAL_REPLICAS = 3


def _brokers(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _broker(address: str) -> str:
    match = _BROKER.fullmatch(address)
    if not match or not 0 < int(match[1]) < 65536:
        raise ValueError("a broker is a host and a port; write it like 127.0.0.1:9092")
    return address


def _prefix(prefix: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", prefix):
        raise ValueError(f'"{prefix}" cannot begin a topic; use letters, digits, ".", "_" and "-"')
    return prefix


def _bare_url(url: str) -> str:
    if "@" in url or "?" in url:
        raise ValueError("the URL may hold no password or query; use token_env or token_file")
    return url.rstrip("/")


def _topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise ValueError(f'"{name}" is not a topic; use letters, digits, ".", "_" and "-"')
    return name


class KafkaConfig(Schema):
    bootstrap: Annotated[
        tuple[Annotated[str, AfterValidator(_broker)], ...],
        BeforeValidator(_brokers),
        Field(min_length=1),
    ] = ("127.0.0.1:9092",)
    prefix: Annotated[str, AfterValidator(_prefix)] = "wattkeep"
    """Begins the name of every topic and consumer group."""
    partitions: int = Field(4, ge=1, le=1024)
    """Of the power topic. A site with fewer domains gets one for each."""
    replication: int | None = Field(None, ge=1, le=16)
    """Unset, a new topic gets three replicas, or one on each broker if there are fewer."""
    retention_s: PositiveSeconds = Field(86400.0, ge=60, le=1e9)
    grace_s: PositiveSeconds = Field(2.0, le=60)
    """How long a tick waits for its last domain."""
    snapshot_s: PositiveSeconds = Field(30.0, ge=1, le=3600)
    """How often a stage is saved, and so the most that a takeover has to replay."""
    tls: Annotated[
        TlsConfig | None,
        BeforeValidator(tls_switch),
        WrapSerializer(lambda value, dump: dump(value) if value else False),
    ] = None
    sasl: SaslConfig | None = None

    @model_validator(mode="after")
    def _no_password_in_the_clear(self) -> Self:
        if self.sasl and self.sasl.mechanism == "PLAIN" and not self.tls:
            raise ValueError(
                "PLAIN without TLS sends the password in the clear; add kafka.tls, or use SCRAM"
            )
        return self


class InfluxConfig(Schema):
    url: Annotated[Url, AfterValidator(_bare_url)] = "http://127.0.0.1:8086"
    org: Name = "wattkeep"
    bucket: Name = "wattkeep"
    token_env: Variable | None = None
    token_file: Name | None = None


class SigningConfig(Schema):
    key_env: Variable | None = None
    key_file: Name | None = None
    """The private key, with which workers sign commands, and operators their orders."""
    trusted: tuple[Name, ...] = Field((), min_length=1)
    """Files of public keys. An empty list is refused, since it reads as trusting nobody."""
    operators: tuple[Name, ...] = Field((), min_length=1)
    """Files of the public keys whose orders are taken. Unset, they are those of `trusted`."""


class GatewayConfig(Schema):
    topics: tuple[Annotated[str, AfterValidator(_topic)], ...] | None = None
    """Unset, they are the deployment's own four sample topics."""
    scrape: tuple[ScrapeConfig, ...] = ()
    prometheus: tuple[PrometheusConfig, ...] = ()
    snmp: tuple[SnmpConfig, ...] = ()
    modbus: tuple[ModbusConfig, ...] = ()
    redfish: tuple[RedfishConfig, ...] = ()
    infiniband: tuple[InfinibandConfig, ...] = ()
    listen: ListenerConfig | None = None
    grace_s: PositiveSeconds = Field(1.5, le=60)
    """How long after its end a tick waits for readings."""
    rules: tuple[Rule, ...] = ()
    names: dict[Name, Name] = Field(default_factory=dict)
    """From what collectors call a host or device to what the site calls it."""
    jobs: JobsConfig = JobsConfig()

    @property
    def polled(self) -> dict[str, Sequence[Polled | InfinibandConfig]]:
        """The entries under each key."""
        keys = "scrape", "prometheus", "snmp", "modbus", "redfish", "infiniband"
        return {key: entries for key in keys if (entries := getattr(self, key))}

    @model_validator(mode="after")
    def _some_input(self) -> Self:
        if self.topics == () and not (self.polled or self.listen):
            raise ValueError("there is nothing to read; give topics or scrape, or another poller")
        return self


class DeploymentFile(Schema):
    version: Version = 1
    site: Name | None = None
    scenario: Name | None = None
    settings: Any = None
    kafka: KafkaConfig = KafkaConfig()
    influxdb: InfluxConfig | None = None
    receivers: tuple[ReceiverConfig, ...] = ()
    paging: PagingConfig = PagingConfig()
    signing: SigningConfig = SigningConfig()
    gateway: GatewayConfig = GatewayConfig()
    agent: AgentConfig = AgentConfig()
    run: RunConfig = RunConfig()
    openadr: OpenAdrConfig | None = None

    @field_validator("signing", mode="before")
    @classmethod
    def _no_key_inside(cls, value: object) -> object:
        # Taken for the name of a file or a variable, it would be quoted in the next error.
        if _PRIVATE_KEY.search(repr(value)):
            raise ValueError("a private key does not belong here; name it with key_file or key_env")
        return value

    @field_validator("receivers", mode="before")
    @classmethod
    def _a_list(cls, value: object) -> object:
        # The stock message would quote the value, which may be a secret URL.
        if not isinstance(value, list | None):
            raise ValueError("expected a list of entries like `- url_env: HOOK_URL`")
        return value or ()

    @field_validator("receivers")
    @classmethod
    def _named_once(cls, receivers: tuple[ReceiverConfig, ...]) -> tuple[ReceiverConfig, ...]:
        names = [each.name for each in receivers if each.name]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'two receivers are called "{twice[0]}"; rename one')
        return receivers
