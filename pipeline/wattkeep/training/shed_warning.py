"""Catches the signal by which a scheduler warns a job that it will be stopped."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from types import FrameType


class ShedWarning:
    def __init__(self, signals: Iterable[int]) -> None:
        """Python gives signals only to its main thread, so on any other this catches none."""
        self._pid = os.getpid()
        self._came = self._passed_on = 0
        is_main = threading.current_thread() is threading.main_thread()
        self._earlier = {each: signal.signal(each, self._catch) for each in {*signals} if is_main}

    def take(self, find_gpu: Callable[[], int]) -> bool:
        """True once for each warning, and in all ranks at once if any of them had one."""
        came = self._came
        is_new, self._passed_on = came > self._passed_on, came
        distributed = sys.modules.get("torch.distributed")
        if distributed and distributed.is_available() and distributed.is_initialized():
            device = "cpu" if "cpu:" in distributed.get_backend_config() else f"cuda:{find_gpu()}"
            flag = sys.modules["torch"].tensor(int(is_new), device=device)
            distributed.all_reduce(flag, distributed.ReduceOp.MAX)
            return bool(flag)
        return is_new

    def close(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number, handler in self._earlier.items():
                if signal.getsignal(number) == self._catch:
                    signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _catch(self, number: int, frame: FrameType | None) -> None:
        self._came += 1
        earlier = self._earlier.get(number)
        if os.getpid() != self._pid:  # A forked worker must still end when it is told to.
            self.close()
            signal.raise_signal(number)
        elif callable(earlier) and earlier is not signal.default_int_handler:
            earlier(number, frame)
