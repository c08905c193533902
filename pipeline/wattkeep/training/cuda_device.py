"""An NVIDIA GPU as a `FillDevice`. Fills run in order, on one stream beside the job's.

The host and the kernels talk through pinned memory, so `position` and `steer` make no CUDA call.
A call would block whenever the job has filled CUDA's queue, as a job that runs ahead does, and
asking an event would break a CUDA graph that the job is capturing in another thread.
"""

import torch

from wattkeep.training import kernels
from wattkeep.training.filler import HEARTBEAT_LIMIT_S, SLICE_S, StreamPosition
from wattkeep.training.gpu_power import GpuPower

_BEGUN, _ENDED, _EXTENDED, _ORDERS = range(4)
_HEARTBEATS = 1 << 20


class CudaDevice:
    def __init__(self, index: int) -> None:
        properties = torch.cuda.get_device_properties(index)
        power = GpuPower(str(properties.uuid))
        self.power_w, self.limit_w = power.power_w, power.limit_w
        self.highest_limit_w = power.highest_limit_w
        self.all_sms: int = properties.multi_processor_count
        self.usable_sms = self.all_sms
        self._gpu = gpu = torch.device("cuda", index)
        self._stream = torch.cuda.Stream(gpu)
        self._extensions = self._heartbeat = 0
        # Rows of 16 bytes: Triton would compile a kernel again for each alignment of a pointer.
        shared = torch.zeros(4, 4, dtype=torch.int32, device="cpu", pin_memory=True)
        self._rows, self._words = shared.unbind(), shared.numpy()
        # A generator of its own leaves the job's random numbers as they would have been.
        operands = torch.randn(
            kernels.OPERAND_VALUES, generator=torch.Generator().manual_seed(0), device="cpu"
        )
        with torch.cuda.stream(self._stream):
            self._operands = operands.to(gpu, torch.float16)
            self._sums = torch.zeros(self.all_sms, dtype=torch.float32, device=gpu)
            self._clocks = torch.zeros(self.all_sms, dtype=torch.int64, device=gpu)
            self._ended_wait = torch.zeros(1, dtype=torch.int32, device=gpu)
            self._order = torch.zeros(1, dtype=torch.int32, device=gpu)
            self.end(0)  # Compiles both kernels.
        self._stream.synchronize()

    def begin(self, wait: int) -> bool:
        if torch.cuda.is_current_stream_capturing():
            return False
        self._stream.wait_stream(torch.cuda.current_stream(self._gpu))
        self._fill(wait, SLICE_S, False, _BEGUN, wait)
        return True

    def end(self, wait: int) -> None:
        with torch.cuda.device(self._gpu):
            kernels.end_wait[(1,)](self._ended_wait, self._rows[_ENDED], wait)
        # Queued after the mark that stops it, this cannot hold that mark up, even where the
        # driver runs both streams through one queue.
        self._fill(wait, HEARTBEAT_LIMIT_S, True, _BEGUN, wait)

    def extend(self, wait: int, slice_s: float) -> None:
        self._extensions += 1
        # This thread's current GPU must be ours, or CUDA would open a context on GPU 0.
        torch.cuda.set_device(self._gpu)
        self._fill(wait, slice_s, False, _EXTENDED, self._extensions)

    def steer(self, sms: int, spent_wait: int) -> None:
        self._heartbeat = (self._heartbeat + 1) % _HEARTBEATS
        self._words[_ORDERS, 1] = spent_wait
        self._words[_ORDERS, 0] = self._heartbeat * kernels.SMS_BOUND.value + sms

    def position(self) -> StreamPosition:
        begun, ended, extended = self._words[:_ORDERS, 0].tolist()
        return StreamPosition(begun, ended, extended < self._extensions)

    def _fill(self, wait: int, limit_s: float, is_renewed: bool, row: int, serial: int) -> None:
        with torch.cuda.stream(self._stream):
            kernels.fill[(self.usable_sms,)](
                *(self._operands, self._sums, self._clocks),
                *(self._ended_wait, self._order, self._rows[_ORDERS]),
                *(wait, round(limit_s * 1e6), int(is_renewed), self._rows[row], serial),
                num_warps=kernels.FILL_WARPS,
            )
