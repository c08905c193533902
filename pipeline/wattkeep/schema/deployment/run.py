"""The `run` section of the deployment file."""

from pydantic import ByteSize, Field

from wattkeep.model.units import PositiveSeconds
from wattkeep.schema.deployment.http_access import ServerToken
from wattkeep.schema.deployment.kafka_security import File

PAGE_TOKEN_VARIABLE = "WATTKEEP_PAGE_TOKEN"


class RunConfig(ServerToken):
    """Its token is that of the page."""

    folder: File | None = None
    """For state and history. Unset, it is `runs/live-<site>` beside this file."""
    retention_s: PositiveSeconds = Field(90 * 86400.0, ge=3600, le=1e9)
    """How long history is kept."""
    max_size: ByteSize = Field(ByteSize(2 * 10**9), ge=20 * 10**6)
    """Of the folder, like `500MB`. The oldest history gives way."""
