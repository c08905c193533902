"""Runs a coroutine on a clock that jumps to the next timer, so that minutes pass at once."""

import asyncio
import selectors
from unittest.mock import patch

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


def run_on_virtual_clock(coroutine):
    selector = _JumpingSelector()
    with (
        patch("time.monotonic", lambda: selector.now_s),
        patch("time.time", lambda: START_S + selector.now_s),
        patch("time.time_ns", lambda: round((START_S + selector.now_s) * 1e9)),
        asyncio.Runner(loop_factory=lambda: _Loop(selector)) as runner,
    ):
        return runner.run(coroutine)
