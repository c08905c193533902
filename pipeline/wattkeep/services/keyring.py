"""The keys that a deployment file names: who signs, and whose signatures count."""

import logging
from pathlib import Path

from wattkeep.model.errors import InputError, unreadable
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.wire.signing import Signer, TrustedKeys, read_private_key, read_public_key

log = logging.getLogger(__name__)

_MAX_KEY_BYTES = 16_384


def trusted_keys(deployment: Deployment) -> TrustedKeys | None:
    """Load the keys that commands must be signed with. None if the deployment names none. Raises
    InputError.
    """
    keys = deployment.trusted_keys(read_public_key)
    return TrustedKeys(keys) if keys else None


def operator_keys(deployment: Deployment) -> TrustedKeys | None:
    """Whose orders count: the operators, else the trusted, else our own key. Raises InputError."""
    if keys := deployment.operator_keys(read_public_key):
        return TrustedKeys(keys)
    own = deployment.signing_key(read_private_key)
    return None if own is None else TrustedKeys([own.public_key()])


def order_signer(deployment: Deployment, key_file: Path | None = None) -> Signer | None:
    """With the key in the file, else the deployment's. Raises InputError."""
    if key_file is None:
        key = deployment.signing_key(read_private_key)
        return None if key is None else Signer(key)
    try:
        with key_file.open("rb") as file:
            return Signer(read_private_key(file.read(_MAX_KEY_BYTES)))
    except OSError as error:
        raise unreadable(f"--key: {key_file}", error) from None
    except ValueError as error:
        raise InputError(f"--key: {key_file}: {error}") from None


def worker_signer(deployment: Deployment) -> Signer | None:
    """Load the deployment's signing key. None if it names none. Raises InputError."""
    if (signer := order_signer(deployment)) is None:
        return None
    trusted = trusted_keys(deployment)
    if trusted is not None and signer.key_id not in trusted:
        log.warning(
            "key %s is not in signing.trusted, so hosts that use this file will refuse every "
            "command; add its .pub file there",
            signer.key_id,
        )
    return signer
