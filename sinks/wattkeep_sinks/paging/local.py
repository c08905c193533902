"""Receivers on the worker's own machine: a program, or a Python function."""

import asyncio
import importlib.util
import inspect
import json
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from wattkeep.model.errors import os_cause, unknown
from wattkeep.system.programs import is_program, run_program
from wattkeep_sinks.outbox import TryAgain
from wattkeep_sinks.paging.receiver import BlockingSender, Failed, Receiver

ENTRY_POINTS = "wattkeep.receivers"


class Program(Receiver):
    """The notice goes to its stdin, and never into its arguments."""

    def __init__(self, command: Sequence[str], folder: Path, timeout_s: float) -> None:
        self._command, self._folder, self._timeout_s = command, folder, timeout_s
        if not is_program(command[0], folder):
            raise ValueError(f'there is no program "{command[0]}" that may be run; give its path')

    async def send(self, body: bytes) -> None:
        try:
            done = await run_program(self._command, self._folder, self._timeout_s, body + b"\n")
        except TimeoutError:
            raise Failed(f"it did not finish within {self._timeout_s:g} s") from None
        except OSError as error:
            raise Failed(f"it cannot be run ({os_cause(error)})") from None
        if done.returncode:
            kind = TryAgain if done.returncode == os.EX_TEMPFAIL else Failed
            raise kind(f"it exited with {done.returncode}")


class Function(Receiver):
    """It runs in a thread of its own, so even one that never returns delays nothing else."""

    def __init__(self, name: str, folder: Path, timeout_s: float) -> None:
        self._function, self._sender = _find(name, folder), BlockingSender(self._call, timeout_s)

    async def send(self, body: bytes) -> None:
        await self._sender.send(body)

    def _call(self, body: bytes) -> None:
        try:
            if inspect.iscoroutine(outcome := self._function(json.loads(body))):
                asyncio.run(outcome)
        # Its message could hold a secret.
        except (Exception, SystemExit) as error:
            kind = TryAgain if isinstance(error, ConnectionError | TimeoutError) else Failed
            raise kind(f"it raised {type(error).__name__}") from None


def _find(name: str, folder: Path) -> Callable[[Any], object]:
    where, _, attribute = name.rpartition(":")
    offered = entry_points(group=ENTRY_POINTS)
    if not where and name not in offered.names:
        cause = unknown("entry point", name, offered.names)
        raise ValueError(f"{cause}; or write it like package.module:function, or hooks.py:function")
    try:
        if not where:
            found = offered[name].load()
        elif where.endswith(".py"):
            found = getattr(_module_in(folder / where), attribute)
        else:
            found = pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        told = isinstance(error, ImportError | AttributeError | SyntaxError | OSError)
        raise ValueError(
            f"{name} cannot be loaded: {error if told else type(error).__name__}"
        ) from None
    try:
        inspect.signature(found).bind({})
    except TypeError:
        raise ValueError(f"{name} is not a function of one argument") from None
    except ValueError:
        pass  # Some built-ins have no signature.
    function: Callable[[Any], object] = found
    return function


def _module_in(path: Path) -> object:
    spec = importlib.util.spec_from_file_location(f"wattkeep_receiver_{path.stem}", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
