"""A transformer that trains under DDP on one GPU, and waits for its gradients at each step.

One GPU has no peers to wait for. So a communication hook stands in for the all-reduce: like NCCL,
it spins on a few SMs in a stream of its own, and the host runs on ahead.
"""

# Triton reads the kernel's annotations, and only its own are allowed.
# mypy: allow-untyped-defs, allow-untyped-decorators

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as distributed
import triton
from triton.language.extra.cuda import globaltimer

_WIDTH, _HEADS, _LAYERS, _TOKENS, _SEQUENCES = 2048, 16, 2, 1024, 8
_COLLECTIVE_SMS = 16


@triton.jit(do_not_specialize=["duration_us"])
def _spin(duration_us):
    start_ns = globaltimer()
    while (globaltimer() - start_ns) // 1000 < duration_us:
        pass


@contextmanager
def one_rank_group() -> Iterator[None]:
    """A process group of this process alone, on the loopback interface."""
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        yield
    finally:
        distributed.destroy_process_group()


class Workload:
    def __init__(self) -> None:
        torch.manual_seed(0)
        layer = torch.nn.TransformerEncoderLayer(
            _WIDTH, _HEADS, 4 * _WIDTH, dropout=0, batch_first=True, norm_first=True, device="cuda"
        )
        encoder = torch.nn.TransformerEncoder(layer, _LAYERS, enable_nested_tensor=False)
        self.model = torch.nn.parallel.DistributedDataParallel(
            encoder, gradient_as_bucket_view=True
        )
        self.model.register_comm_hook(None, self._all_reduce)
        self._optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-5, fused=True)
        self._collective_stream = torch.cuda.Stream()
        self._wait_s = 0.0
        self.wait_events: list[tuple[Any, Any]] = []
        """The start and the end of each step's wait, for the caller to take away."""

    def step(self, batches: int, wait_s: float) -> None:
        """Queue one step, which accumulates the gradients of so many batches."""
        self._wait_s = wait_s
        with self.model.no_sync():
            for _ in range(batches - 1):
                self._loss().backward()
        self._loss().backward()
        self._optimizer.step()
        self._optimizer.zero_grad()

    def batch_s(self) -> float:
        """Warm up, and time one batch."""
        for batches in (2, 2, 40):
            torch.cuda.synchronize()
            start = time.perf_counter()
            self.step(batches, 0)
            torch.cuda.synchronize()
        self.wait_events.clear()
        return (time.perf_counter() - start) / batches

    def _loss(self) -> Any:
        """The task is to predict the next of a row of random vectors."""
        vectors = torch.randn(_SEQUENCES, _TOKENS + 1, _WIDTH, device="cuda")
        with torch.autocast("cuda", torch.bfloat16):
            return torch.nn.functional.mse_loss(self.model(vectors[:, :-1]), vectors[:, 1:])

    def _all_reduce(self, state, bucket):
        gradients = bucket.buffer()
        reduced = torch.futures.Future(devices=[gradients.device])
        self._collective_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._collective_stream):
            if bucket.is_last():
                start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                start.record()
                _spin[(_COLLECTIVE_SMS,)](round(self._wait_s * 1e6), num_warps=1)
                stop.record()
                self.wait_events.append((start, stop))
            reduced.set_result(gradients)
        return reduced
