"""The terms on which a site runs a job: its priority, and how far it may be capped."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from wattkeep.model.jobs import LEAST_WEIGHT, LOWEST_PRIORITY, MOST_WEIGHT, Job, Sharing, ShedMethod
from wattkeep.model.speed_curves import SpeedCurve, parse_speed_curve
from wattkeep.model.units import Share, Watts, from_percent
from wattkeep.model.validation import Name, Schema

Priority = Annotated[int, Field(gt=LOWEST_PRIORITY, lt=2**40)]


def _is_unset(value: object) -> bool:
    return not value


class SharingTerms(Schema):
    """A job's share of a cut within its priority. Defaults are never stored, so ids stay."""

    weight: float = Field(1.0, ge=LEAST_WEIGHT, le=MOST_WEIGHT, exclude_if=lambda each: each == 1)
    """What its work is worth beside that of other jobs of its priority, GPU for GPU."""
    max_slowdown: Annotated[Share, BeforeValidator(from_percent)] = Field(
        1.0, exclude_if=lambda each: each == 1
    )
    """The most speed that it loses while others of its priority have watts to give."""
    speed_curve: Annotated[SpeedCurve, BeforeValidator(parse_speed_curve)] = Field(
        (), exclude_if=_is_unset
    )
    """`pretraining`, `finetuning`, `inference`, or pairs of a share of the limit and a speed."""

    @property
    def sharing(self) -> Sharing:
        return Sharing(self.weight, self.max_slowdown, self.speed_curve)


class JobTerms(SharingTerms):
    """How a job is treated when power is short."""

    priority: Priority = 0
    pretraining: bool = False
    min_cap: Annotated[Watts, Field(le=1e6)] = 0.0

    def job(self, name: str, gpus: int) -> Job:
        floor_w = round(self.min_cap)
        return Job(name, gpus, self.priority, self.pretraining, floor_w, self.sharing.stated)


class JobClass(JobTerms):
    """The terms of a scheduler's jobs that match. With no key to match by, every job does."""

    qos: Name | None = None
    partition: Name | None = None
    """Of a Slurm job."""
    priority_class: Name | None = Field(None, exclude_if=_is_unset)
    namespace: Name | None = Field(None, exclude_if=_is_unset)
    """Of a Kubernetes pod."""
    unlisted: bool = Field(False, exclude_if=_is_unset)
    """It is the class of the GPUs on which the list has no job, and of nothing else."""
    shed: ShedMethod | None = Field(None, exclude_if=_is_unset)
    """How its jobs may be stopped when caps are not enough. Unset, they never are."""

    @model_validator(mode="after")
    def _one_scheduler(self) -> Self:
        kinds = self.qos or self.partition, self.priority_class or self.namespace, self.unlisted
        if sum(map(bool, kinds)) > 1:
            raise ValueError(
                "no job has all of these; give Slurm's keys, Kubernetes' keys and `unlisted` "
                "each a class of their own"
            )
        if self.unlisted and self.shed:
            raise ValueError("GPUs with no listed job have none to stop; leave out `shed`")
        return self

    def matches(self, **names: str) -> bool:
        """`names` are a job's own, under the keys of its scheduler."""
        keys = "qos", "partition", "priority_class", "namespace"
        stated = {key: value for key in keys if (value := getattr(self, key))}
        return not self.unlisted and all(
            value.lower() == names.get(key, "").lower() for key, value in stated.items()
        )
