"""A made-up cluster and its tasks, for training and for trying the policies with no files."""

import numpy as np

from wattkeep.model.tasks import WHOLE, Node, Task

_GIB = 1024
# Model, GPUs, cores, GiB, and how common it is.
_KINDS = (
    ("A10", 8, 96, 384, 0.40),
    ("T4", 2, 64, 256, 0.15),
    ("T4", 4, 96, 384, 0.15),
    ("P100", 2, 32, 128, 0.10),
    ("V100", 8, 96, 512, 0.12),
    ("A100", 8, 128, 1024, 0.08),
)
# GPUs, thousandths of each, and how common it is.
_REQUESTS = (
    (0, 0, 0.10),
    *((1, milli, 0.05) for milli in (100, 250, 330, 450, 500, 600, 700, 800)),
    (1, WHOLE, 0.47),
    (2, WHOLE, 0.015),
    (4, WHOLE, 0.008),
    (8, WHOLE, 0.007),
)


def synthetic_nodes(count: int, seed: int = 0) -> list[Node]:
    kinds = np.random.default_rng([seed, 3]).choice(len(_KINDS), count, p=[k[-1] for k in _KINDS])
    return [
        Node(f"node-{i}", cores * WHOLE, gib * _GIB, gpus, model)
        for i, (model, gpus, cores, gib, _) in enumerate(_KINDS[kind] for kind in kinds)
    ]


def synthetic_tasks(count: int, seed: int = 0) -> list[Task]:
    """Most are short, and a few long ones hold most of the GPUs."""
    rng, tasks = np.random.default_rng([seed, 4]), []
    for i, kind in enumerate(rng.choice(len(_REQUESTS), count, p=[r[-1] for r in _REQUESTS])):
        gpus, milli, _ = _REQUESTS[kind]
        cores = rng.choice([4, 8, 12, 16], p=[0.15, 0.25, 0.35, 0.25]) if gpus < 2 else 10 * gpus
        cores = int(cores * (0.5 if 0 < milli < 500 else 1 if gpus else 1.5))
        duration_s = float(rng.lognormal(7.5, 1.6))
        tasks.append(
            Task(cores * WHOLE, 3 * cores * _GIB, gpus, milli, frozenset(), f"task-{i}", duration_s)
        )
    return tasks
