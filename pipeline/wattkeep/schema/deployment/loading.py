"""A deployment file once it is read, and the secrets that it names.

A secret is read only by the command that needs it. No message repeats one.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from wattkeep.model.errors import InputError, os_cause
from wattkeep.schema.deployment.agent import AgentConfig
from wattkeep.schema.deployment.file import (
    DeploymentFile,
    GatewayConfig,
    InfluxConfig,
    KafkaConfig,
    SigningConfig,
)
from wattkeep.schema.deployment.openadr import OpenAdrConfig
from wattkeep.schema.deployment.paging import PagingConfig, ReceiverConfig
from wattkeep.schema.deployment.run import RunConfig
from wattkeep.schema.documents import Document, Location, read_document
from wattkeep.schema.secrets import read_secret
from wattkeep.schema.settings import Settings

_MAX_KEY_BYTES = 16_384

K = TypeVar("K")


@dataclass(frozen=True, repr=False)
class Deployment:
    site: str | None
    scenario: str | None
    settings: Settings
    kafka: KafkaConfig
    influxdb: InfluxConfig | None
    receivers: tuple[ReceiverConfig, ...]
    paging: PagingConfig
    signing: SigningConfig
    gateway: GatewayConfig
    agent: AgentConfig
    run: RunConfig
    document: Document
    openadr: OpenAdrConfig | None = None

    @property
    def folder(self) -> Path | None:
        """What relative paths in the file start from."""
        return self.document.folder

    def influx_token(self) -> str:
        """Empty if none is named. Raises InputError."""
        if self.influxdb is None:
            return ""
        return self.secret(
            ("influxdb",), "token", self.influxdb.token_env, self.influxdb.token_file
        )

    def signing_key(self, parse: Callable[[bytes], K]) -> K | None:
        """None if none is named. A ValueError from `parse` becomes an InputError with its place."""
        if variable := self.signing.key_env:
            place = self.document.place(("signing", "key_env"))
            pem = os.fsencode(os.environ.get(variable, ""))
            return _parsed(f"{place}: the environment variable {variable}", pem, parse)
        if self.signing.key_file:
            return self._key_in(("signing", "key_file"), self.signing.key_file, parse)
        return None

    def trusted_keys(self, parse: Callable[[bytes], K]) -> list[K]:
        """Raises InputError, as `signing_key` does."""
        files = enumerate(self.signing.trusted)
        return [self._key_in(("signing", "trusted", i), file, parse) for i, file in files]

    def operator_keys(self, parse: Callable[[bytes], K]) -> list[K]:
        """Raises InputError, as `signing_key` does."""
        files = enumerate(self.signing.operators)
        keys = [self._key_in(("signing", "operators", i), file, parse) for i, file in files]
        return keys or self.trusted_keys(parse)

    def _key_in(self, at: Location, file: str, parse: Callable[[bytes], K]) -> K:
        path = Path(self.folder or "") / file
        place = f"{self.document.place(at)}: {path}"
        try:
            with path.open("rb") as opened:
                return _parsed(place, opened.read(_MAX_KEY_BYTES), parse)
        except OSError as error:
            raise InputError(
                f"{place}: {os_cause(error)}; name a file from `wattkeep keys new`"
            ) from None

    def secret(self, at: Location, key: str, variable: str | None, file: str | None) -> str:
        """What `<key>_env` or `<key>_file` names under `at`, or else empty. Raises InputError."""
        place = self.document.place((*at, f"{key}_env" if variable else f"{key}_file"))
        return read_secret(place, key, variable, Path(self.folder or "", file) if file else None)


def _parsed(place: str, pem: bytes, parse: Callable[[bytes], K]) -> K:
    try:
        return parse(pem)
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None


def load_deployment(path: Path | None) -> Deployment:
    """Read a deployment file. With no path, everything has its default. Raises InputError."""
    document = Document("the default deployment", {}, {}) if path is None else read_document(path)
    file = document.validate(DeploymentFile)
    settings = Settings().with_document(document.section("settings"))
    return Deployment(
        file.site,
        file.scenario,
        settings,
        file.kafka,
        file.influxdb,
        file.receivers,
        file.paging,
        file.signing,
        file.gateway,
        file.agent,
        file.run,
        document,
        file.openadr,
    )
