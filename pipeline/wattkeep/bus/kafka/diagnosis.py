"""Why the brokers turned a client away, in words that give the remedy.

The client reports every failure to connect as the same error. So we connect once more, a step at a
time, to the same brokers and with the same protection, and see which step fails.
"""

import asyncio
import ssl
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from aiokafka import errors
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest

from wattkeep.bus.kafka.security import security_options
from wattkeep.schema.deployment.file import KafkaConfig

_STEP_S = 3.0
_MAX_BROKERS = 8
# OpenSSL's X509_V_ERR codes.
_WRONG_NAME = (62, 64)
_OUT_OF_DATE = (9, 10)
_GRANT = "grant the ACLs in docs/guides/secure.md"
_DENIED: dict[type[BaseException], str] = {
    errors.TopicAuthorizationFailedError: "topic",
    errors.GroupAuthorizationFailedError: "group",
}


def denial(config: KafkaConfig, error: BaseException, operation: str = "access") -> str | None:
    """None unless the error is an ACL's refusal."""
    who = f'user "{config.sasl.username}"' if config.sasl else "this client"
    if isinstance(error, errors.ClusterAuthorizationFailedError):
        # All that we ask of the cluster is a producer's id, which Write on any topic allows.
        return f"{who} is denied Write on every topic; {_GRANT}"
    if (kind := _DENIED.get(type(error))) is None:
        return None
    named = error.args[0] if error.args else ""
    names = ", ".join(sorted(map(str, named))) if isinstance(named, set | list) else str(named)
    if names and " " not in names.replace(", ", ""):
        what = f"{kind} {names}"
    else:
        what = f"a {kind} of {config.prefix}"
    return f"{who} is denied {operation} on {what}; {_GRANT}"


async def diagnose(config: KafkaConfig) -> str | None:
    """None if no broker listens, or if nothing is wrong with connecting."""
    options = security_options(config)
    split = (address.rpartition(":") for address in config.bootstrap)
    given = [(host.strip("[]"), int(port)) for host, _, port in split]
    outcomes = await _try_all(config, options, given)
    advertised = next((each for each in outcomes if isinstance(each, list)), None)
    if advertised is None:
        return next((each for each in outcomes if isinstance(each, str)), None)
    outcomes = await _try_all(config, options, advertised)
    for (host, port), outcome in zip(advertised, outcomes, strict=False):
        if not isinstance(outcome, list):
            cause = outcome or "it cannot be reached; start it, or correct advertised.listeners"
            return f"it sends clients on to {host}:{port}, and there {cause}"
    return None


async def _try_all(
    config: KafkaConfig, options: dict[str, Any], brokers: Iterable[tuple[str, int]]
) -> list[list[tuple[str, int]] | str | None]:
    tries = (_try(config, options, *each) for each in list(brokers)[:_MAX_BROKERS])
    return await asyncio.gather(*tries)


async def _try(
    config: KafkaConfig, options: dict[str, Any], host: str, port: int
) -> list[tuple[str, int]] | str | None:
    """The brokers that it advertises, or why it refuses us, or None if it does not answer."""
    if await _open(host, port, None):
        return None
    if config.tls and (failure := await _open(host, port, options["ssl_context"])):
        return _handshake_cause(host, failure)
    connection = None
    try:
        async with asyncio.timeout(_STEP_S):
            connection = await create_conn(host, port, client_id="wattkeep", **options)
            reply = await connection.send(MetadataRequest([]))
        return [(each[1], each[2]) for each in reply.brokers]
    except TimeoutError:
        return None
    except (errors.KafkaError, OSError) as error:
        if connection is None:
            return _login_cause(config, error) or await _hang_up_cause(config, host, port)
        # Only the request for versions is answered before a login.
        return None if config.sasl else "the listener wants a login; add kafka.sasl"
    finally:
        if connection:
            connection.close()


async def _open(host: str, port: int, context: ssl.SSLContext | None) -> OSError | None:
    """Connect and hang up. Gives the failure."""
    try:
        async with asyncio.timeout(_STEP_S):
            _, writer = await asyncio.open_connection(host, port, ssl=context)
    except OSError as error:
        return error
    writer.transport.abort()
    with suppress(OSError):
        await writer.wait_closed()
    return None


def _handshake_cause(host: str, error: OSError) -> str | None:
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _WRONG_NAME:
            return (
                f'its certificate is not for "{host}"; use a name that the certificate holds, in '
                "kafka.bootstrap and in the broker's advertised.listeners"
            )
        if error.verify_code in _OUT_OF_DATE:
            return f"its {error.verify_message}; renew it, or check this machine's clock"
        return (
            f"its certificate is not trusted ({error.verify_message}); name the authority that "
            "signed it in kafka.tls.ca_file"
        )
    if isinstance(error, TimeoutError):
        return None
    if isinstance(error, ssl.SSLError) and "ALERT" in (error.reason or ""):
        return (
            f"it refused the TLS handshake ({error.reason}); check kafka.tls.cert_file, and that "
            "the listener offers TLS 1.2 or later"
        )
    return "the port does not speak TLS; use the broker's TLS port, or remove kafka.tls"


def _login_cause(config: KafkaConfig, error: Exception) -> str | None:
    if (sasl := config.sasl) is None:
        return None
    if isinstance(error, errors.SaslAuthenticationFailed):
        holder = sasl.password_env or sasl.password_file
        return (
            f'the {sasl.mechanism} login of "{sasl.username}" was refused; check '
            f"kafka.sasl.username and the password in {holder}"
        )
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        return (
            f"the listener does not offer {sasl.mechanism}; set kafka.sasl.mechanism to one of "
            "its sasl.enabled.mechanisms"
        )
    if isinstance(error, errors.IllegalSaslStateError):
        return "the listener takes no login; use the broker's SASL port, or remove kafka.sasl"
    return None


async def _hang_up_cause(config: KafkaConfig, host: str, port: int) -> str | None:
    if config.tls:
        # In TLS 1.3 a client's certificate is judged after the handshake has ended.
        if config.tls.cert_file:
            return (
                "it hung up after the TLS handshake; check that the broker trusts the authority "
                "of kafka.tls.cert_file"
            )
        return (
            "it hung up after the TLS handshake, as when it wants a client certificate; give "
            "kafka.tls.cert_file and key_file"
        )
    failure = await _open(host, port, ssl.create_default_context())
    if failure is None or isinstance(failure, ssl.SSLCertVerificationError):
        return "the port speaks TLS; add kafka.tls, or use the broker's plain port"
    return None
