"""One of two ranks that train through the gradient hook. It prints what it saw, as JSON.

Usage: compressed_job.py RANK RENDEZVOUS_FILE
"""

import copy
import json
import os
import signal
import sys
from dataclasses import asdict
from itertools import product

import numpy as np
import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from wattkeep.planning.gradients.codec import Compression, ErrorFeedback, decode_gradient
from wattkeep.planning.gradients.senders import sender_weights
from wattkeep.training import attach, compress_gradients
from wattkeep.training.gradient_packing import pack_gradient, unpack_gradient

RANK, STEPS = int(sys.argv[1]), 600
HEADER_BYTES, CHECK_BYTES = 21, 4


def spirals(count, seed):
    """Four noisy arms that wind round each other, which no linear model tells apart."""
    generator = torch.Generator().manual_seed(seed)
    arm, radius = torch.arange(count) % 4, 0.2 + torch.rand(count, generator=generator)
    angle = arm * torch.pi / 2 + 4 * radius + 0.35 * torch.randn(count, generator=generator)
    return 2 * radius[:, None] * torch.stack([angle.cos(), angle.sin()], 1), arm


def is_alike_in_both_ranks(model):
    own = nn.utils.parameters_to_vector(model.parameters()).detach()
    distributed.all_gather(both := [own.clone(), own.clone()], own)
    return torch.equal(*both)


def train(is_compressed):
    torch.manual_seed(0)
    layers = nn.Linear(2, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 4)
    # Small buckets, so that DDP regroups them after the first step.
    model = DistributedDataParallel(nn.Sequential(*layers), bucket_cap_mb=0.03)
    hook = compress_gradients(model) if is_compressed else None
    optimizer = torch.optim.SGD(model.parameters(), 0.3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    for step in range(STEPS):
        points, arms = spirals(128, 2 * step + RANK + 1)
        nn.functional.cross_entropy(model(points), arms).backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    points, arms = spirals(20_000, 0)
    seen = {"accuracy": (model.module(points).argmax(1) == arms).float().mean().item()}
    seen |= {"values": sum(each.numel() for each in model.parameters()), "steps": STEPS}
    return (
        seen | {"alike": is_alike_in_both_ranks(model)} | (asdict(hook.traffic()) if hook else {})
    )


def unlike_the_codec():
    found = []
    for size, keep, bits in product([1, 7, 256, 5001], [0.01, 0.3, 0.7, 1], [2, 4, 8, 32]):
        values, compression = torch.randn(size), Compression(keep, bits)
        packed, encoded = pack_gradient(values, compression), compression.encode(values.numpy())
        places, kept = unpack_gradient(packed, size, compression)
        dense = torch.zeros(size).index_put_((places,), kept).numpy()
        is_same = packed.numpy().tobytes() == encoded[HEADER_BYTES:-CHECK_BYTES]
        if not (is_same and np.allclose(dense, decode_gradient(encoded, size), 1e-6, 0)):
            found.append([size, keep, bits])
    return found


def rounds(ages_ms, overflow_at=None, dtype=torch.float32):
    """A linear model's gradient is its input. Each round's error, against the codec's own mean."""
    model = DistributedDataParallel(nn.Linear(300, 1, bias=False, dtype=dtype))
    hook, errors = compress_gradients(model, keep=0.1), []
    senders = [ErrorFeedback(Compression(0.1, 8)) for _ in range(2)]
    for step, ages in enumerate(ages_ms):
        given = torch.randn(2, 300, generator=torch.Generator().manual_seed(step)).to(dtype)
        given[1, 5] = torch.inf if step == overflow_at else given[1, 5]
        hook.set_age(ages[RANK])
        model.zero_grad()
        model(given[RANK]).backward()
        mean = model.module.weight.grad[0].float().numpy()
        if step == overflow_at:
            errors.append(float(np.isfinite(mean).any()))
            senders = [ErrorFeedback(each.compression) for each in senders]
            continue
        expected = np.zeros(300)
        for own, sender, weight in zip(given, senders, sender_weights([20, 20], ages), strict=True):
            if weight:
                expected += weight * decode_gradient(sender.encode(own.float().numpy()), 300)
        errors.append(float(np.abs(mean - expected).max()))
    return {"worst": max(errors), "skipped": hook.traffic().skipped}


def scaled():
    """How far weights move in 300 steps of a constant gradient, of which four overflow."""
    layers = nn.ModuleList(nn.Linear(50, 1, bias=False) for _ in range(2))
    layers.forward = lambda given: layers[0](given[0]) + layers[1](given[1])
    nn.utils.vector_to_parameters(torch.zeros(100), layers.parameters())
    model, scaler = DistributedDataParallel(layers, bucket_cap_mb=1e-4), torch.amp.GradScaler("cpu")
    compress_gradients(model, keep=0.2, scaler=scaler)
    optimizer = torch.optim.SGD(model.parameters(), 1)
    for step in range(300):
        given = torch.ones(2, 50)
        given[0, 0] = torch.inf if step in range(100, 104) else 1
        optimizer.zero_grad()
        scaler.scale(model(given)).backward()
        scaler.step(optimizer)
        scaler.update()
    moved = -nn.utils.parameters_to_vector(model.parameters()).detach()
    copy.deepcopy(model)
    return [moved.min().item(), moved.max().item()]


def warned():
    """Only rank 1 gets the signal."""
    with attach(socket=None) as job:
        seen = [job.should_checkpoint()]
        if RANK:
            os.kill(os.getpid(), signal.SIGURG)
        return [*seen, job.should_checkpoint(), job.should_checkpoint()]


distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=RANK, world_size=2)
torch.manual_seed(0)
results = {
    "unlike": unlike_the_codec(),
    "plain": train(False),
    "compressed": train(True),
    "stale": rounds([(0, 0), (11, 0), (0, 10), (50, 50), (0, 0)]),
    "overflow": rounds([(0, 0)] * 4, overflow_at=1),
    "half": rounds([(0, 0)], dtype=torch.float16),
    "scaled": scaled(),
    "warned": warned(),
}
distributed.barrier()
distributed.destroy_process_group()
print(json.dumps(results))
