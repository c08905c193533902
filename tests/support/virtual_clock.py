"""Runs a coroutine on a clock that jumps to the next timer, so that minutes pass at once."""

import asyncio
import selectors
from concurrent.futures import Future
from unittest.mock import patch

from wattkeep.system.executor import SerialExecutor

START_S = 1_800_000_000


class _JumpingSelector(selectors.DefaultSelector):
    now_s = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now_s += timeout
        return []


class _Loop(asyncio.SelectorEventLoop):
    def run_in_executor(self, executor, call, *arguments):
        """In line, since a thread would run on the real clock."""
        done = self.create_future()
        done.set_result(call(*arguments))
        return done


def _in_line(call):
    done = Future()
    try:
        done.set_result(call())
    except Exception as error:
        done.set_exception(error)
    return done


def run_on_virtual_clock(coroutine, start_s=START_S):
    selector = _JumpingSelector()
    with (
        patch("time.monotonic", lambda: selector.now_s),
        patch("time.time", lambda: start_s + selector.now_s),
        patch("time.time_ns", lambda: round((start_s + selector.now_s) * 1e9)),
        patch.object(SerialExecutor, "_start", staticmethod(_in_line)),
        asyncio.Runner(loop_factory=lambda: _Loop(selector)) as runner,
    ):
        return runner.run(coroutine)
