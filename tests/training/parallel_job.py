"""One of two ranks that train on CPU, of which rank 1 is late. It prints what it saw, as JSON.

Usage: parallel_job.py RANK RENDEZVOUS_FILE
"""

import copy
import io
import json
import sys
import time

import torch
import torch.distributed as distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

from tests.training.marks import MarkRecorder
from wattkeep.training import TrainingJob
from wattkeep.training.filler import Filler

LATE_S = 0.3
STEPS, WARM_UP_STEPS = 5, 2
RANK = int(sys.argv[1])


class Late(torch.autograd.Function):
    """Holds rank 1 back, going forward or backward."""

    @staticmethod
    def forward(context, values, forward_s, backward_s):
        context.backward_s = backward_s
        time.sleep(RANK * forward_s)
        return values.clone()

    @staticmethod
    def backward(context, gradient):
        time.sleep(RANK * context.backward_s)
        return gradient, None, None


class Network(torch.nn.Module):
    def __init__(self, device, late, buffers=False):
        super().__init__()
        norm = torch.nn.BatchNorm1d(8) if buffers else torch.nn.Dropout(0.1)
        self.first = torch.nn.Sequential(torch.nn.Linear(8, 8), norm, torch.nn.Tanh())
        self.second = torch.nn.Linear(8, 8)
        self.late = [LATE_S * (late == "forward"), LATE_S * (late == "backward")]
        self.note = device.note_work

    def forward(self, values):
        hidden = self.first(values)
        self.note()
        hidden = Late.apply(hidden, *self.late)
        hidden.register_hook(lambda _: self.note())
        return {"scores": self.second(hidden), "hidden": [hidden]}


def sharded(network):
    mesh = init_device_mesh("cpu", (2,))
    for module in (network.first, network.second, network):
        fully_shard(module, mesh=mesh)
    return network


def compiled(network):
    return torch.compile(DistributedDataParallel(network), backend="eager")


def train(wrap, late, watched, buffers=False):
    torch.manual_seed(0)
    device = MarkRecorder()
    model = wrap(Network(device, late if watched else None, buffers))
    job = TrainingJob(model if watched else None, lambda: Filler(device, 1e6, 60, 0.25))
    job.set_floor(400)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    torch.manual_seed(RANK)
    for step in range(STEPS):
        # Several steps count, since a busy machine can hold rank 0 back in any one of them.
        if step == WARM_UP_STEPS:
            device.waits_s.clear()
        distributed.barrier()
        time.sleep(RANK * LATE_S * (watched and late == "start"))
        loss = model(torch.randn(16, 8))["scores"].square().mean()
        time.sleep(RANK * LATE_S * (watched and late == "loss"))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    seen = {
        "longest_wait_s": max(device.waits_s, default=0),
        "open_after_step": device.is_open,
        "work_within_waits": device.work_within_waits,
        "fault": job.status().fault,
    }
    job.close()
    local = [getattr(each, "to_local", each.detach)() for each in model.parameters()]
    return seen, [each.tolist() for each in local]


def compare(wrap, late, buffers=False):
    seen, weights = train(wrap, late, True, buffers)
    return seen | {"same_weights": weights == train(wrap, late, False, buffers)[1]}


def accumulated():
    """How many waits a step of three batches marks."""
    model = DistributedDataParallel(torch.nn.Linear(8, 8))
    with TrainingJob(model, lambda: Filler(MarkRecorder(), 1e6, 60, 0.25)) as job:
        with model.no_sync():
            for _ in range(2):
                model(torch.randn(4, 8)).sum().backward()
        model(torch.randn(4, 8)).sum().backward()
    return job.status().waits


def copies():
    """How many waits the original marks, and how many its copies add."""
    inner = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8))
    model = DistributedDataParallel(inner)
    job = TrainingJob(model, lambda: Filler(MarkRecorder(), 1e6, 60, 0.25))
    model(torch.randn(4, 8)).sum().backward()
    own = job.status().waits
    torch.save(model, saved := io.BytesIO())
    for each in (
        copy.deepcopy(model),
        torch.load(io.BytesIO(saved.getvalue()), weights_only=False),
    ):
        each(torch.randn(4, 8)).sum().backward()
    job.close()
    model(torch.randn(4, 8)).sum().backward()
    return {"own": own, "others": job.status().waits - own}


distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=RANK, world_size=2)
results = {
    "DDP's gradients": compare(DistributedDataParallel, "backward"),
    "DDP's buffers": compare(DistributedDataParallel, "start", buffers=True),
    "compiled DDP's gradients": compare(compiled, "backward", buffers=True),
    "FSDP's weights going forward": compare(sharded, "forward"),
    "FSDP's weights going backward": compare(sharded, "loss"),
    "FSDP's gradients": compare(sharded, "backward"),
    "accumulated": accumulated(),
    "copies": copies(),
}
distributed.destroy_process_group()
print(json.dumps(results))
