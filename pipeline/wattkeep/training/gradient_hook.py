"""A DDP communication hook that sends compressed gradients, with error feedback.

Every rank gathers every packet and takes the same mean in the same order, so weights stay alike.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed

from wattkeep.model.errors import InputError
from wattkeep.planning.gradients.codec import Compression
from wattkeep.training.gradient_packing import pack_gradient, unpack_gradient

_WEIGHT_BYTES = 4


@dataclass(frozen=True, slots=True)
class GradientTraffic:
    """Of one rank, so far."""

    sent_bytes: int
    plain_bytes: int
    """What a ring all-reduce would have sent."""
    skipped: int
    """How often this rank was stale."""

    @property
    def saved_bytes(self) -> int:
        return self.plain_bytes - self.sent_bytes


class GradientHook:
    """Made by `compress_gradients`."""

    def __init__(
        self, model: Any, compression: Compression, max_age_ms: float, scaler: Any
    ) -> None:
        if not isinstance(model, torch.nn.parallel.DistributedDataParallel):
            raise InputError("model: give the DistributedDataParallel that wraps your model")
        if any(getattr(each, "sparse", False) is True for each in model.modules()):
            raise InputError("model: sparse gradients cannot be compressed; give sparse=False")
        self._scaler, self._was_finite = scaler, list[Tensor]()
        self._compression, self._max_age_ms, self._age_ms = compression, max_age_ms, 0.0
        self._group = model.process_group
        # By parameter, since DDP regroups its buckets after the first step.
        self._remainders: dict[Tensor, Tensor] = {}
        self._sent = self._plain = self._skipped = 0
        model.register_comm_hook(self, GradientHook._reduce)

    def __getstate__(self) -> dict[str, Any]:
        """DDP lists its hooks in a copy or a pickle of itself, where they are not in force."""
        return vars(self) | {"_group": None, "_scaler": None, "_remainders": {}}

    def set_age(self, age_ms: float) -> None:
        """How stale the data of this rank's next gradients is. Raises InputError."""
        if not age_ms >= 0:
            raise InputError(f"age_ms: {age_ms!r} is not valid; give milliseconds, 0 or more")
        self._age_ms = age_ms

    def traffic(self) -> GradientTraffic:
        return GradientTraffic(self._sent, self._plain, self._skipped)

    # DDP checks the name `bucket`, and both annotations.
    def _reduce(self, bucket: distributed.GradBucket) -> torch.futures.Future[Tensor]:
        buffer, parameters = bucket.buffer(), bucket.parameters()
        size, ranks, compression = len(buffer), self._group.size(), self._compression
        sizes = [each.numel() for each in parameters]
        if bucket.index() == 0:
            self._forget_an_overflow()
        for each in parameters:
            if each not in self._remainders:
                self._remainders[each] = buffer.new_zeros(each.numel(), dtype=torch.float32)
        remainders = [self._remainders[each] for each in parameters]
        # Remainders are kept free of the loss scale, which changes from step to step.
        one = buffer.new_ones((), dtype=torch.float32)
        scale = self._scaler.scale(one) if self._scaler else one
        owed, weight = buffer + torch.cat(remainders) * scale, self._weight()
        self._was_finite.append(is_finite := one.bool())
        # A weight of NaN tells every rank of an overflow, so that all of them skip the step.
        label = torch.where(owed.isfinite().all(), weight, torch.nan).float()
        owed = owed.float().nan_to_num(0, 0, 0)
        packet = torch.cat([label[None].view(torch.uint8), pack_gradient(owed, compression)])
        packets = packet.new_empty(ranks, len(packet))
        self._sent += (ranks - 1) * len(packet)
        self._plain += 2 * (ranks - 1) * buffer.nbytes // ranks
        self._skipped += not weight and bucket.is_last()

        def take_mean(gathered: Any) -> Tensor:
            gathered.wait()
            # This runs on another stream, so their memory must not be reused before that is done.
            for each in (owed, scale, is_finite) if owed.is_cuda else ():
                each.record_stream(torch.cuda.current_stream(owed.device))
            weights = packets[:, :_WEIGHT_BYTES].flatten().clone().view(torch.float32)
            total, mean = weights.sum(), torch.zeros_like(owed)
            for rank, share in enumerate(weights / total.where(total != 0, 1)):
                places, values = unpack_gradient(packets[rank, _WEIGHT_BYTES:], size, compression)
                mean[places] += share * values
                if rank == self._group.rank():
                    owed[places] -= values
            if weight:
                for remainder, part in zip(remainders, (owed / scale).split(sizes), strict=True):
                    remainder.copy_(part)
            return buffer.copy_(mean.where(is_finite.copy_(total.isfinite()), torch.nan))

        work = distributed.all_gather([*packets], packet, self._group, async_op=True)
        return work.get_future().then(take_mean)

    def _forget_an_overflow(self) -> None:
        """The step was skipped whole, so what any bucket left out of it is not owed."""
        if self._was_finite:
            overflowed = ~torch.stack(self._was_finite).all()
            for remainder in self._remainders.values():
                remainder.masked_fill_(overflowed, 0)
            self._was_finite.clear()

    def _weight(self) -> float:
        """As `sender_weights` has it, before they are scaled to add up to 1."""
        age = self._age_ms / self._max_age_ms
        return 1 / (1 + age) if age <= 1 else 0.0
