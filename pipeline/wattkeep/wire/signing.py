"""Ed25519 signatures over a message's exact bytes, carried in two headers beside it.

Whoever obeys holds only public keys, and so cannot forge. A message's type, origin and expiry are
inside the signed bytes. Verify first and decode after, so that untrusted bytes are never parsed.
"""

import base64
import hashlib
from collections.abc import Iterable, Mapping

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from wattkeep.model.errors import InputError

KEY_ID_HEADER = "key-id"
SIGNATURE_HEADER = "signature"

_ID_DIGITS = 16
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm)


def key_id(key: Ed25519PublicKey) -> str:
    """Derived from the key, so that no two parties have to agree on a name."""
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:_ID_DIGITS]


class Signer:
    def __init__(self, key: Ed25519PrivateKey) -> None:
        self.key_id = key_id(key.public_key())
        self._key = key

    def sign(self, payload: bytes) -> dict[str, str]:
        """The headers to send with it."""
        signature = base64.b64encode(self._key.sign(payload)).decode()
        return {KEY_ID_HEADER: self.key_id, SIGNATURE_HEADER: signature}


class TrustedKeys:
    """Several at once, so that a key can be replaced with no gap in control."""

    def __init__(self, keys: Iterable[Ed25519PublicKey]) -> None:
        self._keys = {key_id(key): key for key in keys}

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def verify(self, payload: bytes, headers: Mapping[str, str]) -> str:
        """The id of the key that signed it. Raises InputError."""
        name, signature = headers.get(KEY_ID_HEADER), headers.get(SIGNATURE_HEADER)
        if not name or not signature:
            raise InputError("it is not signed; give the workers signing.key_file or key_env")
        if name not in self._keys:
            raise InputError(
                f"key {name[:_ID_DIGITS]!r} is not trusted; if it is yours, add it to "
                "signing.trusted"
            )
        try:
            self._keys[name].verify(base64.b64decode(signature, validate=True), payload)
        except (InvalidSignature, ValueError):
            raise InputError(
                f"its signature does not match key {name}; check what writes to the topic"
            ) from None
        return name


def new_key_pair() -> tuple[bytes, bytes]:
    """A private key as PKCS #8 and its public key, both in the PEM that OpenSSL writes."""
    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    return (
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo),
    )


def read_private_key(pem: bytes) -> Ed25519PrivateKey:
    """Raises ValueError, whose text never quotes the key."""
    try:
        key = serialization.load_pem_private_key(_one_key(pem), password=None)
    except _UNREADABLE:
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise ValueError(
            "expected one Ed25519 private key in PEM, with no password; "
            "use the .key file from `wattkeep keys new`"
        )
    return key


def read_public_key(pem: bytes) -> Ed25519PublicKey:
    """Raises ValueError, whose text never quotes the key."""
    try:
        key = serialization.load_pem_public_key(_one_key(pem))
    except _UNREADABLE:
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise ValueError(
            "expected one Ed25519 public key in PEM; use the .pub file from `wattkeep keys new`"
        )
    return key


def _one_key(pem: bytes) -> bytes:
    # The library would take the first of several, and say nothing.
    if pem.count(b"-----BEGIN") != 1:
        raise ValueError("not one key")
    return pem
