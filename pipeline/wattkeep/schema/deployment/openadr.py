"""The `openadr` section of the deployment file."""

import ipaddress
from contextlib import suppress
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, model_validator

from wattkeep.model.units import PositiveSeconds, PositiveWatts, Share, Ticks, from_percent
from wattkeep.model.validation import Name, Schema
from wattkeep.schema.deployment.kafka_security import File
from wattkeep.schema.references import PlainUrl


class OpenAdrConfig(Schema):
    url: PlainUrl
    """Of the utility's server, up to `/OpenADR2/Simple/2.0b`."""
    name: Name
    """That of this client (VEN), as the utility knows it."""
    cert_file: File | None = None
    key_file: File | None = None
    ca_file: File | None = None
    """The three go together. The certificate serves for TLS, and signs each message."""
    fingerprint: Name | None = None
    """Of the server's certificate. With it, each of the server's messages must be signed."""
    poll_s: PositiveSeconds | None = Field(None, ge=0.1, le=3600)
    """Unset, it is what the server asks for."""
    lowest: PositiveWatts
    """An event that asks for less is declined."""
    longest_s: PositiveSeconds = 6 * 3600.0
    """So is one that lasts longer."""
    max_loss: Annotated[Share, BeforeValidator(from_percent)] = 1.0
    """So is one that would cost more than this share of the work."""
    late_s: Ticks = 60
    """So is one whose power the ramp would reach more than this long after its start."""
    ramp_per_min: PositiveWatts | None = None
    """Unset, it is a tenth of the MSBs' rating."""
    levels: tuple[PositiveWatts, ...] = Field((), max_length=3)
    """The most that the site may draw at the levels 1, 2 and 3 of a `SIMPLE` signal."""

    @model_validator(mode="after")
    def _is_protected(self) -> Self:
        if len({bool(each) for each in (self.cert_file, self.key_file, self.ca_file)}) > 1:
            raise ValueError("cert_file, key_file and ca_file go together; give all three")
        url = urlsplit(self.url)
        is_local = url.hostname == "localhost"
        with suppress(ValueError):
            is_local = ipaddress.ip_address(url.hostname or "").is_loopback
        if not (url.scheme == "https" or is_local or self.fingerprint):
            raise ValueError(
                "anyone on the way could curtail the site; use https, or a fingerprint"
            )
        return self
