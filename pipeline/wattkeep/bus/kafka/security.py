"""From `kafka.tls` and `kafka.sasl` to the client's options. Only here are their secrets read."""

import logging
import ssl
from pathlib import Path
from typing import Any

from wattkeep.model.errors import InputError
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.deployment.kafka_security import TlsConfig

# At DEBUG the client logs each request, and one of them holds the password.
logging.getLogger("aiokafka.conn").addFilter(lambda record: record.levelno > logging.DEBUG)


class _Password(str):
    """Options get printed whole, by debuggers and by libraries."""

    def __repr__(self) -> str:
        return "'***'"


def security_protocol(config: KafkaConfig) -> str:
    return ("SASL_" if config.sasl else "") + ("SSL" if config.tls else "PLAINTEXT")


def security_options(config: KafkaConfig) -> dict[str, Any]:
    """Only the options that apply. Raises InputError for a secret or a file that is unusable."""
    options: dict[str, Any] = {"security_protocol": security_protocol(config)}
    if config.tls:
        options["ssl_context"] = _context(config.tls)
    if config.sasl:
        options["sasl_mechanism"] = config.sasl.mechanism
        options["sasl_plain_username"] = config.sasl.username
        options["sasl_plain_password"] = _Password(config.sasl.password())
    return options


def _context(tls: TlsConfig) -> ssl.SSLContext:
    # OpenSSL's errors do not say which file they are about.
    for key in ("ca_file", "cert_file", "key_file"):
        if file := getattr(tls, key):
            try:
                Path(file).open("rb").close()
            except OSError as error:
                cause = (error.strerror or "cannot be read").lower()
                raise InputError(f"kafka.tls.{key}: {file}: {cause}; name a PEM file") from None
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
    except ssl.SSLError:
        raise InputError(
            f"kafka.tls.ca_file: {tls.ca_file} holds no certificate; export it as PEM"
        ) from None
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    if tls.cert_file:
        _identify(context, tls.cert_file, tls.key_file, tls.key_password())
    return context


def _identify(context: ssl.SSLContext, cert_file: str, key_file: str | None, password: str) -> None:
    key, encrypted = key_file or cert_file, False

    # With no callback, OpenSSL would ask at the terminal.
    def unlock() -> str:
        nonlocal encrypted
        encrypted = True
        return password

    try:
        context.load_cert_chain(cert_file, key_file, unlock)
    except (ssl.SSLError, ValueError) as error:
        if getattr(error, "reason", None) in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            cause = f"{key} is not the key of {cert_file}; name a pair that belongs together"
        elif encrypted:
            trouble = "does not open with that password" if password else "is encrypted"
            cause = f"{key} {trouble}; name its password with key_password_env or key_password_file"
        else:
            files = " and ".join(dict.fromkeys((cert_file, key)))
            cause = f"no certificate with its private key is in {files}; export both as PEM"
        raise InputError(f"kafka.tls: {cause}") from None
