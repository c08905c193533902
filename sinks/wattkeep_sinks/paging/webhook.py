"""Notices as they are, posted and signed as Standard Webhooks describes."""

import base64
import hashlib
import hmac
import time

from wattkeep_sinks.paging.http import HttpReceiver

_KEY_BYTES = range(24, 65)


class Webhook(HttpReceiver):
    def __init__(self, url: str, secrets: str, timeout_s: float) -> None:
        """Each of the `secrets` signs, so that one can be replaced with no gap."""
        super().__init__(url, timeout_s)
        self._keys = [_key(secret) for secret in secrets.split()]

    async def send(self, body: bytes) -> None:
        name, now = hashlib.sha256(body).hexdigest()[:32], str(int(time.time()))
        headers = {"webhook-id": name, "webhook-timestamp": now}
        digests = (
            hmac.digest(key, f"{name}.{now}.".encode() + body, "sha256") for key in self._keys
        )
        if signatures := " ".join(f"v1,{base64.b64encode(each).decode()}" for each in digests):
            headers["webhook-signature"] = signatures
        await self._post(body, headers)


def _key(secret: str) -> bytes:
    text = secret.removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) not in _KEY_BYTES:
        raise ValueError(
            "the secret is not 24 to 64 bytes in base64; make one with "
            "`echo whsec_$(openssl rand -base64 32)`"
        )
    return key
