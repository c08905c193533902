"""Who is let in over HTTP. Secrets and files are only named here, and loading reads none."""

import base64
import ssl
from pathlib import Path
from typing import Self

from pydantic import model_validator

from wattkeep.model.errors import InputError, os_cause
from wattkeep.model.validation import Name, Schema
from wattkeep.schema.deployment.kafka_security import File
from wattkeep.schema.references import Variable
from wattkeep.schema.secrets import read_secret


class HttpAccess(Schema):
    token_env: Variable | None = None
    token_file: File | None = None
    """A bearer token."""
    username: Name | None = None
    password_env: Variable | None = None
    password_file: File | None = None
    """For basic authentication."""
    ca_file: File | None = None
    """Unset, the system's roots are trusted."""

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        secrets = self.token_env, self.token_file, self.password_env, self.password_file
        if sum(map(bool, secrets)) > 1:
            raise ValueError("give one token or one password, not several")
        if bool(self.username) != any(secrets[2:]):
            raise ValueError("a user name and a password go together; give both")
        return self

    def headers(self, place: str) -> dict[str, str]:
        """Read the secret. Raises InputError."""
        if self.username:
            file = Path(self.password_file) if self.password_file else None
            password = read_secret(place, "password", self.password_env, file, ascii_only=False)
            pair = base64.b64encode(f"{self.username}:{password}".encode()).decode()
            return {"Authorization": f"Basic {pair}"}
        file = Path(self.token_file) if self.token_file else None
        token = read_secret(place, "token", self.token_env, file)
        return {"Authorization": f"Bearer {token}"} if token else {}

    def tls(self, place: str) -> ssl.SSLContext:
        """Raises InputError for a CA file that cannot be used."""
        try:
            return ssl.create_default_context(cafile=self.ca_file)
        except ssl.SSLError:
            raise InputError(
                f"{place}: {self.ca_file} holds no certificate; export it as PEM"
            ) from None
        except OSError as error:
            raise InputError(
                f"{place}: {self.ca_file}: {os_cause(error)}; name a PEM file"
            ) from None


class ServerToken(Schema):
    """What a server of ours asks of its clients."""

    token_env: Variable | None = None
    token_file: File | None = None

    def token(self, place: str) -> str:
        """Empty if none is named. Raises InputError."""
        file = Path(self.token_file) if self.token_file else None
        return read_secret(place, "token", self.token_env, file)
