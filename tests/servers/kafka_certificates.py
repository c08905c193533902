"""A certificate authority, and what it signs for the test broker and its clients."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

from tests.servers.programs import HOST

KEY_PASSWORD = "opens-the-client-key"


def write_certificates(folder):
    """Writes ca.pem, broker.pem (with its key), client.pem and the encrypted client.key.

    The broker's certificate names its address alone, so `localhost` is a wrong name for it.
    """
    authority, broker, client = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    signs = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))])
    locked = serialization.BestAvailableEncryption(KEY_PASSWORD.encode())
    files = {
        "ca.pem": _signed("test CA", authority, authority, x509.BasicConstraints(True, 0), signs),
        "broker.pem": _pem(broker, serialization.NoEncryption())
        + _signed("broker", broker, authority, address),
        "client.pem": _signed("wattkeep", client, authority),
        "client.key": _pem(client, locked),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)


def _pem(key, encryption):
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption)


def _signed(name, key, authority, *critical):
    issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("test CA", name))
    now, span, public = datetime.now(UTC), timedelta(days=30), key.public_key()
    builder = x509.CertificateBuilder(
        issuer, subject, public, x509.random_serial_number(), now - span, now + span
    )
    for extension in critical:
        builder = builder.add_extension(extension, critical=True)
    # From Python 3.13 on, a chain without key identifiers does not verify.
    for extension in (
        x509.SubjectKeyIdentifier.from_public_key(public),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()),
    ):
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(authority, hashes.SHA256()).public_bytes(Encoding.PEM)
