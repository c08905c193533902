"""Which jobs stand under which devices, in the form that Dimmer reads.

A slot is some GPUs of one job that are measured together: a rack's in a domain stage, a domain's
in the site stage. A claim is all the GPUs that one job has under one device.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from wattkeep.model.arrays import F64, I64, U8, Bools
from wattkeep.model.jobs import Job, digest
from wattkeep.model.state import stored_as

A = TypeVar("A", bound=NDArray[Any])


@stored_as("slots")
@dataclass(frozen=True, eq=False)
class Slots:
    jobs: Sequence[Job]
    min_cap_w: F64
    max_cap_w: F64
    """For each job. Infinite when the hardware is unknown."""
    job: I64
    location: I64
    """For each slot, its rack or its domain."""
    gpus: F64

    @cached_property
    def job_keys(self) -> I64:
        return np.array([_name_key(job.name) for job in self.jobs], np.int64)

    @cached_property
    def keys(self) -> I64:
        """The same for a slot from one placement to the next."""
        return self.job_keys[self.job] ^ self.location

    @cached_property
    def job_gpus(self) -> F64:
        return np.asarray(np.bincount(self.job, self.gpus, len(self.jobs)), np.float64)

    def job_mean(self, per_gpu: F64) -> F64:
        return np.bincount(self.job, per_gpu * self.gpus, len(self.jobs)) / self.job_gpus

    def job_any(self, flags: Bools) -> Bools:
        return np.bincount(self.job, flags, len(self.jobs)) > 0

    def job_max(self, values: F64) -> F64:
        highest = np.zeros(len(self.jobs))
        np.maximum.at(highest, self.job, values)
        return highest

    def job_flags(self, flags: U8) -> U8:
        merged = np.zeros(len(self.jobs), np.uint8)
        if flags.any():
            np.bitwise_or.at(merged, self.job, flags)
        return merged


@stored_as("claims")
@dataclass(frozen=True, eq=False)
class Claims:
    """Sorted by device. A member is the part of a slot that counts towards a claim."""

    slots: Slots
    device: I64
    job: I64
    gpus: F64
    member_claim: I64
    member_slot: I64
    member_gpus: F64

    @cached_property
    def keys(self) -> I64:
        return self.slots.job_keys[self.job] ^ self.device

    def under(self, devices: Bools) -> tuple[I64, "Claims"]:
        """The claims on some devices, and their positions among all claims."""
        kept = devices[self.device]
        rows, members = np.flatnonzero(kept), np.flatnonzero(kept[self.member_claim])
        return rows, Claims(
            self.slots,
            self.device[rows],
            self.job[rows],
            self.gpus[rows],
            np.searchsorted(rows, self.member_claim[members]),
            self.member_slot[members],
            self.member_gpus[members],
        )

    def mean(self, per_gpu: F64) -> F64:
        """From a figure for each slot to one for each claim."""
        weighted = per_gpu[self.member_slot] * self.member_gpus
        return np.bincount(self.member_claim, weighted, len(self.device)) / self.gpus


def find_claims(slots: Slots, slot: I64, device: I64, share: F64) -> Claims:
    """Group rows that say: this share of this slot's load passes through this device."""
    slot, device, share = slot[share > 0], device[share > 0], share[share > 0]
    jobs = max(len(slots.jobs), 1)
    pairs, claim = np.unique(device * jobs + slots.job[slot], return_inverse=True)
    gpus = slots.gpus[slot] * share
    claim_gpus = np.asarray(np.bincount(claim, gpus, len(pairs)), np.float64)
    return Claims(slots, pairs // jobs, pairs % jobs, claim_gpus, claim, slot, gpus)


def carry(state: A, old_keys: I64, new_keys: I64, fill: float) -> A:
    """Move state, whose last axis follows the old keys, to the new keys."""
    moved = np.full_like(state, fill, shape=(*state.shape[:-1], len(new_keys)))
    _, old, new = np.intersect1d(old_keys, new_keys, return_indices=True)
    moved[..., new] = state[..., old]
    return cast(A, moved)


@lru_cache(maxsize=65_536)
def _name_key(name: str) -> int:
    return digest(name.encode())


_NONE = np.zeros(0, np.int64)
NO_SLOTS = Slots((), np.zeros(0), np.zeros(0), _NONE, _NONE, np.zeros(0))
NO_CLAIMS = find_claims(NO_SLOTS, _NONE, _NONE, np.zeros(0))
