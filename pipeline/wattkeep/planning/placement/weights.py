"""A policy file: GFGD's weights for each level of load, and the risk model that they go with."""

from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from wattkeep.model.validation import Schema, Version
from wattkeep.schema.documents import find_document


class RiskModel(Schema):
    """A node's risk is (1 + faults ÷ `faults_to_double`) × (1 + `heat` × busy share of GPUs²)."""

    heat: float = Field(6.0, ge=0, le=1000)
    faults_to_double: float = Field(1.0, gt=0, le=1e6)


class LoadLevel(Schema):
    below: float = Field(gt=0, le=1)
    """It holds while less than this share of the GPUs is allocated."""
    fragmentation: float = Field(ge=0, le=1e6)
    """For each GPU that becomes hard to use."""
    stranding: float = Field(ge=0, le=1e6)
    """For each free GPU that the node's free CPU no longer suffices for."""
    power: float = Field(ge=0, le=1e6)
    """For each 100 W."""
    risk: float = Field(ge=0, le=1e6)
    """For each task that is as exposed as one on ten cool nodes with no faults."""
    turnover: int = Field(ge=0, le=8)
    """How many of the worst candidates make way after each decision."""


class Weights(Schema):
    version: Version = 1
    levels: tuple[LoadLevel, ...] = Field(min_length=1)
    risk: RiskModel = RiskModel()
    trained: dict[str, Any] = Field(default_factory=dict)
    """On what, and with which outcome. Nothing reads it."""

    @model_validator(mode="after")
    def _cover_every_load(self) -> "Weights":
        bounds = [level.below for level in self.levels]
        if bounds != sorted(set(bounds)) or bounds[-1] != 1:
            raise ValueError("each level's `below` must be above the one before, and the last 1")
        return self


def load_weights(name_or_path: str | Path = "default") -> Weights:
    """Load a built-in policy by name, or a policy file. Raises InputError."""
    return find_document("policies", name_or_path).validate(Weights)
