"""Finds where DDP and FSDP make a job wait, through hooks that change no value.

| wait | begins | ends |
|---|---|---|
| for gradients | as the backward pass's first closing callback | after all the others |
| for DDP's buffers or FSDP's weights | before the wrapper's forward | before the module's |
| for those weights again, going backward | before FSDP's hook on the outputs | after it |

No communication hook is taken, so the job keeps its own, and DDP's arithmetic stays as it is.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import torch
from torch.utils._pytree import tree_leaves

Mark: TypeAlias = Callable[[], None]
Guard: TypeAlias = Callable[[Callable[..., None]], Callable[..., None]]


def watch_parallel_waits(model: Any, begin: Mark, end: Mark, guard: Guard) -> list[Any]:
    """Hook every DDP and FSDP module in `model`, and give the handles that remove the hooks.

    `guard` wraps each hook, so that its failure cannot reach the job.
    """

    def hook(action: Callable[..., None]) -> _Hook:
        # A compiled model must call the hook at each step, and not trace through it.
        return _Hook(torch.compiler.disable(guard(action)))

    handles = []
    reduce = _GradientReduce(begin, end, guard)
    for outer, inner, is_sharded in _wrappers(model):
        if is_sharded or next(inner.buffers(), None) is not None:
            handles.append(outer.register_forward_pre_hook(hook(lambda *_: begin()), prepend=True))
            handles.append(inner.register_forward_pre_hook(hook(lambda *_: end())))
        if is_sharded:
            gather = _BackwardGather(begin, end, guard)
            handles.append(inner.register_forward_hook(hook(gather.before), prepend=True))
            handles.append(outer.register_forward_hook(hook(gather.after)))
        # Any FSDP unit may queue the closing callback from its outputs, so ours go on before its.
        first = inner if is_sharded else outer
        handles.append(first.register_forward_hook(hook(reduce.on_forward), prepend=True))
    return handles


def _wrappers(model: Any) -> Iterator[tuple[Any, Any, bool]]:
    """Each parallel module, the module that it wraps, and whether its weights are sharded."""
    # FSDP takes seconds to import, and a job that uses it has done so.
    fsdp = sys.modules.get("torch.distributed.fsdp")
    for module in model.modules():
        if isinstance(module, torch.nn.parallel.DistributedDataParallel):
            yield module, module.module, False
        elif fsdp and isinstance(module, fsdp.FullyShardedDataParallel):
            yield module, module.module, True
        elif fsdp and isinstance(module, fsdp.FSDPModule):
            yield module, module, True


def _tensors_with_gradient(outputs: object) -> list[Any]:
    return [each for each in tree_leaves(outputs) if getattr(each, "grad_fn", None) is not None]


class _Hook:
    """A module's hook that does nothing in a copy of the module, or in a pickle of it."""

    def __init__(self, action: Callable[..., None] | None = None) -> None:
        self._action = action

    def __call__(self, *arguments: object) -> None:
        if self._action:
            self._action(*arguments)

    def __reduce__(self) -> tuple[type["_Hook"], tuple[()]]:
        return _Hook, ()


class _GradientReduce:
    """DDP and FSDP wait for the last gradients in a callback that closes the backward pass.

    Autograd runs such callbacks in the order queued, and a callback may queue another.
    """

    def __init__(self, begin: Mark, end: Mark, guard: Guard) -> None:
        self._begin, self._end, self._guard = begin, end, guard
        self._on_gradient = guard(self._queue_once)
        self._queued = False

    def on_forward(self, module: Any, _inputs: object, outputs: object) -> None:
        if not getattr(module, "require_backward_grad_sync", True):  # Within DDP's `no_sync`.
            return
        # A backward pass that raised has left the flag set. One that recomputes has not ended.
        self._queued &= torch._C._current_graph_task_id() != -1
        for tensor in _tensors_with_gradient(outputs):
            tensor.register_hook(self._on_gradient)

    def _queue_once(self, _gradient: object) -> None:
        if not self._queued:
            self._queued = True
            self._queue(self._first_callback)

    def _first_callback(self) -> None:
        self._queued = False
        self._queue(self._end)
        self._begin()

    def _queue(self, callback: Mark) -> None:
        torch.autograd.Variable._execution_engine.queue_callback(self._guard(callback))


class _BackwardGather:
    """Puts a hook on either side of the one that FSDP gives a unit's outputs.

    Both go on the same tensors, so no wait can begin that does not end.
    """

    def __init__(self, begin: Mark, end: Mark, guard: Guard) -> None:
        self._begin, self._end = guard(lambda _: begin()), guard(lambda _: end())
        self._outputs: list[Any] = []

    def before(self, _module: Any, _inputs: object, outputs: object) -> None:
        self._outputs = _tensors_with_gradient(outputs)
        for tensor in self._outputs:
            tensor.register_hook(self._begin)

    def after(self, *_: object) -> None:
        outputs, self._outputs = self._outputs, []
        for tensor in outputs:
            tensor.register_hook(self._end)
