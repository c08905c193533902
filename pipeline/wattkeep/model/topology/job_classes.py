"""The terms on which a site runs a job: its priority, and how far it may be capped."""

from typing import Annotated

from pydantic import Field

from wattkeep.model.jobs import LOWEST_PRIORITY
from wattkeep.model.units import Watts
from wattkeep.model.validation import Name, Schema

Priority = Annotated[int, Field(gt=LOWEST_PRIORITY, lt=2**40)]


class JobTerms(Schema):
    """How a job is treated when power is short."""

    priority: Priority = 0
    pretraining: bool = False
    min_cap: Annotated[Watts, Field(le=1e6)] = 0.0


class JobClass(JobTerms):
    """The terms of a scheduler's jobs that match. With neither key, every job matches."""

    qos: Name | None = None
    partition: Name | None = None
