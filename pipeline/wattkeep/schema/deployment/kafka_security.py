"""`kafka.tls` and `kafka.sasl`. They name their secrets and files, and loading reads none."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ValidationInfo, model_validator

from wattkeep.model.validation import Name, Schema
from wattkeep.schema.references import Variable
from wattkeep.schema.secrets import read_secret


def _from_folder(name: str, info: ValidationInfo) -> str:
    # Taken for the name of a file, a key would be quoted in the next error.
    if "-----BEGIN" in name:
        raise ValueError("give the name of a file here, not its content")
    return str(Path(info.context or "", name))


def _upper(value: object) -> object:
    return value.upper().replace("_", "-") if isinstance(value, str) else value


File = Annotated[Name, AfterValidator(_from_folder)]
Mechanism = Annotated[Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], BeforeValidator(_upper)]


def _not_inline(value: object, key: str) -> object:
    if isinstance(value, dict) and key in value:
        raise ValueError(f"a password does not belong here; name it with {key}_env or {key}_file")
    return value


def _password(key: str, variable: str | None, file: str | None) -> str:
    place = f"{key}_env" if variable else f"{key}_file"
    return read_secret(place, "password", variable, Path(file) if file else None, ascii_only=False)


class TlsConfig(Schema):
    """The broker's certificate and host name are always verified."""

    ca_file: File | None = None
    """Unset, the system's roots are trusted."""
    cert_file: File | None = None
    key_file: File | None = None
    """Unset, the key is in `cert_file`."""
    key_password_env: Variable | None = None
    key_password_file: File | None = None

    @model_validator(mode="before")
    @classmethod
    def _no_password_inside(cls, value: object) -> object:
        return _not_inline(value, "key_password")

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not self.cert_file and (
            self.key_file or self.key_password_env or self.key_password_file
        ):
            raise ValueError("a key needs its certificate; give cert_file too")
        return self

    def key_password(self) -> str:
        """Empty if none is named. Raises InputError."""
        return _password("kafka.tls.key_password", self.key_password_env, self.key_password_file)


class SaslConfig(Schema):
    mechanism: Mechanism
    username: Name
    password_env: Variable | None = None
    password_file: File | None = None

    @model_validator(mode="before")
    @classmethod
    def _no_password_inside(cls, value: object) -> object:
        return _not_inline(value, "password")

    @model_validator(mode="after")
    def _one_password(self) -> Self:
        if not (self.password_env or self.password_file):
            raise ValueError("give exactly one of password_env and password_file")
        return self

    def password(self) -> str:
        """Read a password from its variable or its file. Raises InputError."""
        return _password("kafka.sasl.password", self.password_env, self.password_file)


def tls_switch(value: Any) -> Any:
    """`true` is TLS with the system's roots, and `false` is none."""
    if isinstance(value, dict | TlsConfig):
        return value
    word = str(value).lower()
    if word in ("true", "yes", "on"):
        return {}
    if word in ("false", "no", "off"):
        return None
    # An empty `tls:` must not quietly mean plain text.
    raise ValueError("write true to trust the system's roots, false, or keys such as ca_file")
