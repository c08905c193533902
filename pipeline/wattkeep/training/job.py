"""What a training script holds: it marks waits, and keeps the filler's faults from the job."""

import atexit
import logging
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from wattkeep.model.errors import InputError, RunError
from wattkeep.model.job_socket import DEFAULT_SOCKET, EXCHANGE_S, JobNote
from wattkeep.training.agent_link import ask_agent
from wattkeep.training.filler import POLL_S, FillDevice, Filler
from wattkeep.training.floor import Floor
from wattkeep.training.progress import Progress
from wattkeep.training.requirements import require_gpu
from wattkeep.training.shed_warning import ShedWarning

log = logging.getLogger(__name__)

T = TypeVar("T")

_LAST_WORK_S = 10.0
"""How long a job that ends may keep its GPU busy before the ramp is given up."""
_LAST_NOTE_S = 2.0


@dataclass(frozen=True, slots=True)
class FillStatus:
    floor_w: float
    held_w: float | None
    """The last power that was measured within a fill."""
    waits: int
    """How many the job has come to, filled or not."""
    fault: str | None
    """Why filling is off, if it is."""
    steps: int
    checkpoints: int


def attach(
    model: Any = None,
    *,
    floor_w: float = 0.0,
    ramp_w_per_s: float = 50.0,
    max_fill_s: float = 120.0,
    free_share: float = 0.25,
    socket: str | os.PathLike[str] | None = DEFAULT_SOCKET,
    warning_signals: Iterable[int] = (signal.SIGURG,),
) -> "TrainingJob":
    """Hold this process's GPU at a floor while it waits, and ramp down when it ends.

    The floor is `floor_w` until an agent that enforces answers at `socket`.
    Call it once `model` is on its GPU and wrapped in DDP or FSDP. A wait is filled for at most
    `max_fill_s`, and `free_share` of the GPU's SMs are left for communication. Raises InputError
    for a bad argument. Any other fault turns filling off, with one warning.
    """
    _check("floor_w", floor_w, "watts, 0 or more", lambda each: each >= 0)
    _check("ramp_w_per_s", ramp_w_per_s, "watts a second, above 0", lambda each: each > 0)
    _check("max_fill_s", max_fill_s, "seconds, above 0", lambda each: each > 0)
    _check("free_share", free_share, "a share from 0.05 to 0.95", lambda each: 0.05 <= each <= 0.95)
    signals = tuple(warning_signals)
    if not {*signals} <= signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        raise InputError(f"warning_signals: {signals!r} cannot be caught; give [signal.SIGUSR1]")
    job = TrainingJob(
        model, lambda: Filler(_open_device(model), ramp_w_per_s, max_fill_s, free_share), signals
    )
    job.set_floor(floor_w)
    if socket is not None:
        job.follow_agent(os.fspath(socket), lambda: _gpu_uuid(model))
    return job


class TrainingJob:
    """Made by `attach`. As a context manager, it closes at the end of the block."""

    def __init__(
        self, model: Any, make_filler: Callable[[], Filler], signals: Iterable[int] = ()
    ) -> None:
        self._model = model
        self._filler: Filler | None = None
        self._talker: threading.Thread | None = None
        self._fault: str | None = None
        self._floor, self._progress, self._warning = Floor(), Progress(), ShedWarning(signals)
        self._waits = 0
        self._in_wait = False
        self._marked_depth = 0
        self._closed = threading.Event()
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
        """Change the script's own floor. Zero stops filling. Raises InputError."""
        _check("floor_w", floor_w, "watts, 0 or more", lambda each: each >= 0)
        self._floor.fixed_w = floor_w
        self._apply_floor()

    def follow_agent(self, path: str, find_gpu: Callable[[], str]) -> None:
        """Report to the agent at this socket and take its floors. `attach` calls it."""

        def start() -> None:
            talk, given = self._guard(self._talk), (path, find_gpu())
            talker = threading.Thread(target=talk, args=given, name="wattkeep-agent", daemon=True)
            talker.start()
            self._talker = talker

        self._guard(start)()

    def status(self) -> FillStatus:
        held_w = filler.held_w if (filler := self._filler) else None
        counts = self._progress.steps, self._progress.checkpoints
        floor_w = self._floor.at(time.monotonic())
        return FillStatus(floor_w, held_w, self._waits, self._fault, *counts)

    def step(self) -> None:
        """Call this after each step of the optimiser."""
        self._progress.step(time.monotonic())

    @contextmanager
    def checkpoint(self) -> Iterator[None]:
        """Mark the saving of a checkpoint. It is a wait, and counts only if it does not raise."""
        with self.waiting():
            yield
        self._progress.saved(time.time())

    def should_checkpoint(self) -> bool:
        """True once after each warning that the job will be stopped.

        In a process group it is a collective, so that all ranks save together.
        """
        return self._warning.take(lambda: _gpu_index(self._model))

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Mark a block in which the GPU has no work, such as a collective of your own."""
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
        if self._closed.is_set() or os.getpid() != self._pid:
            return
        atexit.unregister(self.close)
        try:
            self._guard(self._ramp_down)()
        finally:
            self._closed.set()
            self._warning.close()
            self._stop_filling()
            for hook in self._hooks:
                hook.remove()
            if self._talker:
                self._talker.join(_LAST_NOTE_S)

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

    def _talk(self, path: str, gpu: str) -> None:
        """The last note goes after the close, since a job may save and exit at once."""
        is_last = False
        while not is_last:
            is_last = self._closed.is_set()
            now, held_w = time.monotonic(), self.status().held_w
            pace, fault = self._progress.pace(now), self._fault and self._fault[:200]
            note = JobNote(gpu, fault, held_w, *pace, self._progress.saved_at)
            if order := ask_agent(path, note):
                self._floor.obey(order, now)
                if order.ramp_w_per_s and (filler := self._filler):
                    filler.ramp_w_per_s = order.ramp_w_per_s
            self._apply_floor()
            self._closed.wait(EXCHANGE_S)

    def _apply_floor(self) -> None:
        if filler := self._filler:
            filler.set_floor(self._floor.at(time.monotonic()))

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
    require_gpu()
    from wattkeep.training.cuda_device import CudaDevice

    return CudaDevice(_gpu_index(model))


def _gpu_uuid(model: Any) -> str:
    import torch

    return str(torch.cuda.get_device_properties(_gpu_index(model)).uuid).lower()


def _gpu_index(model: Any) -> int:
    """The GPU that holds the model's weights, or else the process's current one."""
    import torch

    weights = () if model is None else model.parameters()
    index = next((each.device.index for each in weights if each.is_cuda), None)
    return int(torch.cuda.current_device() if index is None else index)


def _check(name: str, value: object, wanted: str, is_valid: Callable[[float], bool]) -> None:
    if not (isinstance(value, int | float) and math.isfinite(value) and is_valid(value)):
        raise InputError(f"{name}: {value!r} is not valid; give {wanted}")
