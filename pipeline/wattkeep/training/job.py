"""What a training script holds: it marks waits, and keeps the filler's faults from the job."""

import atexit
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from wattkeep.model.errors import InputError, RunError
from wattkeep.training.filler import POLL_S, FillDevice, Filler
from wattkeep.training.requirements import require_gpu

log = logging.getLogger(__name__)

T = TypeVar("T")

_LAST_WORK_S = 10.0
"""How long a job that ends may keep its GPU busy before the ramp is given up."""


@dataclass(frozen=True, slots=True)
class FillStatus:
    floor_w: float
    held_w: float | None
    """The last power that was measured within a fill."""
    waits: int
    """How many the job has come to, filled or not."""
    fault: str | None
    """Why filling is off, if it is."""


def attach(
    model: Any = None,
    *,
    floor_w: float,
    ramp_w_per_s: float = 50.0,
    max_fill_s: float = 120.0,
    free_share: float = 0.25,
) -> "TrainingJob":
    """Hold this process's GPU at `floor_w` while it waits, and ramp down when it ends.

    Call it once `model` is on its GPU and wrapped in DDP or FSDP. A wait is filled for at most
    `max_fill_s`, and `free_share` of the GPU's SMs are left for communication. Raises InputError
    for a bad argument. Any other fault turns filling off, with one warning.
    """
    _check("floor_w", floor_w, "watts, 0 or more", lambda each: each >= 0)
    _check("ramp_w_per_s", ramp_w_per_s, "watts a second, above 0", lambda each: each > 0)
    _check("max_fill_s", max_fill_s, "seconds, above 0", lambda each: each > 0)
    _check("free_share", free_share, "a share from 0.05 to 0.95", lambda each: 0.05 <= each <= 0.95)
    job = TrainingJob(
        model, lambda: Filler(_open_device(model), ramp_w_per_s, max_fill_s, free_share)
    )
    job.set_floor(floor_w)
    return job


class TrainingJob:
    """Made by `attach`. As a context manager, it closes at the end of the block."""

    def __init__(self, model: Any, make_filler: Callable[[], Filler]) -> None:
        self._filler: Filler | None = None
        self._fault: str | None = None
        self._floor_w = 0.0
        self._waits = 0
        self._in_wait = False
        self._marked_depth = 0
        self._closed = False
        self._hooks: list[Any] = []
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._wake = threading.Event()
        self._feeder = threading.Thread(
            target=self._guard(self._feed), name="wattkeep-filler", daemon=True
        )
        self._guard(self._start)(model, make_filler)
        atexit.register(self.close)

    def set_floor(self, floor_w: float) -> None:
        """Zero stops filling. Raises InputError."""
        _check("floor_w", floor_w, "watts, 0 or more", lambda each: each >= 0)
        self._floor_w = floor_w
        if filler := self._filler:
            filler.floor_w = floor_w

    def status(self) -> FillStatus:
        held_w = filler.held_w if (filler := self._filler) else None
        return FillStatus(self._floor_w, held_w, self._waits, self._fault)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Mark a block in which the GPU has no work: a checkpoint, or a collective of your own."""
        self._marked_depth += 1
        self._guard(self._begin_wait)()
        try:
            yield
        finally:
            self._marked_depth -= 1
            if not self._marked_depth:
                self._guard(self._end_wait)()

    def batches(self, loader: Iterable[T]) -> Iterator[T]:
        """Iterate over `loader`, and mark each wait for its next batch."""
        with self.waiting():
            source = iter(loader)
        while True:
            with self.waiting():
                try:
                    batch = next(source)
                except StopIteration:
                    return
            yield batch

    def close(self) -> None:
        """Ramp down, and remove the hooks. It is called at exit, also after an exception."""
        if self._closed or os.getpid() != self._pid:
            return
        atexit.unregister(self.close)
        try:
            self._guard(self._ramp_down)()
        finally:
            self._closed = True
            self._stop_filling()
            for hook in self._hooks:
                hook.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, model: Any, make_filler: Callable[[], Filler]) -> None:
        if model is not None:
            from wattkeep.training.parallel_waits import watch_parallel_waits

            self._hooks = watch_parallel_waits(model, self._begin_wait, self._end_wait, self._guard)
        self._filler = make_filler()
        self._feeder.start()

    def _begin_wait(self) -> None:
        with self._lock:
            self._waits += not self._in_wait
            self._in_wait = True
            if self._filler:
                self._filler.begin_wait()
                self._wake.set()

    def _end_wait(self) -> None:
        with self._lock:
            self._in_wait = False
            if self._filler:
                self._filler.end_wait()

    def _feed(self) -> None:
        while filler := self._filler:
            if filler.has_work:
                filler.poll(time.monotonic())
                time.sleep(POLL_S)
            else:
                self._wake.wait()
                self._wake.clear()

    def _ramp_down(self) -> None:
        if filler := self._filler:
            with self._lock:
                filler.ramp_down(time.monotonic())
            self._wake.set()
            deadline = time.monotonic() + _LAST_WORK_S + filler.ramp_s
            while self._filler and filler.has_work and time.monotonic() < deadline:
                time.sleep(POLL_S)

    def _stop_filling(self) -> None:
        with self._lock:
            filler, self._filler = self._filler, None
        self._wake.set()
        if filler:
            # Fills that are queued still write to the device's buffers.
            _RETIRED.append(filler)
            with suppress(Exception):  # With no heartbeat, a fill ends by itself.
                filler.stop()

    def _guard(self, action: Callable[..., None]) -> Callable[..., None]:
        """`action`, but any failure of it turns filling off and does not reach the job."""

        def guarded(*arguments: object) -> None:
            # A forked worker, as of a data loader, must not touch its parent's GPU.
            if os.getpid() != self._pid:
                return
            try:
                action(*arguments)
            except Exception as error:
                self._turn_off(error)

        return guarded

    def _turn_off(self, error: Exception) -> None:
        with self._lock:
            if self._fault is None:
                self._fault = str(error) if isinstance(error, RunError) else repr(error)
                log.warning("wattkeep fills no waits, and training goes on: %s", self._fault)
        self._stop_filling()


_RETIRED: list[Filler] = []


def _open_device(model: Any) -> FillDevice:
    """The GPU that holds the model's weights, or else the process's current one."""
    require_gpu()
    import torch

    from wattkeep.training.cuda_device import CudaDevice

    weights = () if model is None else model.parameters()
    index = next((each.device.index for each in weights if each.is_cuda), None)
    return CudaDevice(torch.cuda.current_device() if index is None else index)


def _check(name: str, value: object, wanted: str, is_valid: Callable[[float], bool]) -> None:
    if not (isinstance(value, int | float) and math.isfinite(value) and is_valid(value)):
        raise InputError(f"{name}: {value!r} is not valid; give {wanted}")
