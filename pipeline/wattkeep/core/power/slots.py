"""Which jobs stand under which devices, in the form that Dimmer reads.

A slot is some GPUs of one job that are measured together: a rack's in a domain stage, a domain's
in the site stage. A claim is all the GPUs that one job has under one device.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from wattkeep.model.arrays import F64, I64, U8, Bools
from wattkeep.model.jobs import Job, digest
from wattkeep.model.state import stored_as
from wattkeep.model.topology.platform_mix import PlatformMix, scale_of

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
    platforms: I64 | None = None
    """On a site with several: each job's set of them. Its caps are in watts of its `scale`."""
    size: F64 | None = None
    """Then also, for each slot: its GPUs' highest limit ÷ that of its job's scale."""
    job_domain: I64 | None = None
    """In a domain stage, for each job: its domain's position there."""

    @cached_property
    def scale(self) -> I64:
        """For each job, a platform's number."""
        return (
            np.zeros(len(self.jobs), np.int64)
            if self.platforms is None
            else scale_of(self.platforms)
        )

    @cached_property
    def weight(self) -> F64:
        """For each slot, the watts that one watt of its job's cap stands for."""
        return self.gpus if self.size is None else self.gpus * self.size

    @cached_property
    def job_weight(self) -> F64:
        return np.asarray(np.bincount(self.job, self.weight, len(self.jobs)), np.float64)

    @cached_property
    def job_keys(self) -> I64:
        return np.array([_name_key(job.name) for job in self.jobs], np.int64)

    @cached_property
    def domain_keys(self) -> I64:
        """Like `job_keys`, but a domain stage's jobs have one for each domain that they are in."""
        return self.job_keys if self.job_domain is None else self.job_keys ^ self.job_domain

    @cached_property
    def job_index(self) -> dict[str, int]:
        return {job.name: i for i, job in enumerate(self.jobs)}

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
        found = np.zeros(len(self.jobs), np.bool_)
        found[self.job[flags]] = True
        return found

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
    """By their `weight`, and by the share of their load that the device carries."""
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

    @cached_property
    def counted_gpus(self) -> F64:
        """`gpus`, with a GPU of any platform as one."""
        if self.slots.size is None:
            return self.gpus
        gpus = self.member_gpus / self.slots.size[self.member_slot]
        return np.asarray(np.bincount(self.member_claim, gpus, len(self.device)), np.float64)

    def mean(self, per_gpu: F64) -> F64:
        """From a figure for each slot to one for each claim."""
        weighted = per_gpu[self.member_slot] * self.member_gpus
        return np.bincount(self.member_claim, weighted, len(self.device)) / self.gpus

    @cached_property
    def _member_device(self) -> I64:
        return self.device[self.member_claim]

    def by_device(self, per_gpu: F64, devices: int) -> F64:
        """From a figure for one GPU of each slot to the sum of all under each device."""
        weighted = per_gpu[self.member_slot] * self.member_gpus
        return np.asarray(np.bincount(self._member_device, weighted, devices), np.float64)


def mixed_slots(
    slots: Slots, mix: PlatformMix, platforms: I64, min_cap_w: F64, max_cap_w: F64, size: F64
) -> Slots:
    """Put each job's limits on one scale. The arrays are by slot, and on the slot's own scale."""
    of_job = np.zeros(len(slots.jobs), np.int64)
    np.bitwise_or.at(of_job, slots.job, platforms)
    own, scale = scale_of(platforms), scale_of(of_job)[slots.job]
    lowest_w = np.array([job.min_cap_w for job in slots.jobs], np.float64)
    highest_w = np.full(len(slots.jobs), np.inf)
    np.maximum.at(lowest_w, slots.job, np.ceil(mix.convert(min_cap_w, own, scale)))
    np.minimum.at(highest_w, slots.job, np.floor(mix.convert(max_cap_w, own, scale)))
    return replace(
        slots,
        min_cap_w=np.minimum(lowest_w, highest_w),
        max_cap_w=highest_w,
        platforms=of_job,
        size=size * mix.max_cap_w[own] / mix.max_cap_w[scale],
    )


def find_claims(slots: Slots, slot: I64, device: I64, share: F64) -> Claims:
    """Group rows that say: this share of this slot's load passes through this device."""
    slot, device, share = slot[share > 0], device[share > 0], share[share > 0]
    jobs = max(len(slots.jobs), 1)
    pairs, claim = np.unique(device * jobs + slots.job[slot], return_inverse=True)
    gpus = slots.weight[slot] * share
    claim_gpus = np.asarray(np.bincount(claim, gpus, len(pairs)), np.float64)
    return Claims(slots, pairs // jobs, pairs % jobs, claim_gpus, claim, slot, gpus)


def carry(state: A, old_keys: I64, new_keys: I64, fill: float) -> A:
    """Move state, whose last axis follows the old keys, to the new keys."""
    if not len(old_keys):
        return cast(A, np.full_like(state, fill, shape=(*state.shape[:-1], len(new_keys))))
    old, is_new = _moves(old_keys.tobytes(), new_keys.tobytes())
    moved = state.take(old, axis=-1)
    moved[..., is_new] = fill
    return cast(A, moved)


# A new placement moves the state of many processors by the same keys.
@lru_cache(maxsize=4)
def _moves(old_keys: bytes, new_keys: bytes) -> tuple[I64, I64]:
    """For each new key, its old place. And the places of the keys that had none."""
    before, after = (np.frombuffer(each, np.int64) for each in (old_keys, new_keys))
    place = np.full(len(after), -1)
    _, old, new = np.intersect1d(before, after, return_indices=True)
    place[new] = old
    return place, np.flatnonzero(place < 0)


@lru_cache(maxsize=65_536)
def _name_key(name: str) -> int:
    return digest(name.encode())


_NONE = np.zeros(0, np.int64)
NO_SLOTS = Slots((), np.zeros(0), np.zeros(0), _NONE, _NONE, np.zeros(0))
NO_CLAIMS = find_claims(NO_SLOTS, _NONE, _NONE, np.zeros(0))
