"""Trains on CPU beside an agent, on a device that fills nothing. It prints each new floor.

Usage: attached_job.py SOCKET GPU_UUID RENDEZVOUS_FILE
"""

import sys
import time

import torch
from torch.nn.parallel import DistributedDataParallel

from tests.training.marks import MarkRecorder
from wattkeep.training import TrainingJob
from wattkeep.training.filler import Filler

torch.distributed.init_process_group("gloo", f"file://{sys.argv[3]}", rank=0, world_size=1)
model = DistributedDataParallel(torch.nn.Linear(8, 8))
filler = Filler(MarkRecorder(), 1e6, 60, 0.25)
job, printed_w = TrainingJob(model, lambda: filler), None
job.set_floor(111)
job.follow_agent(sys.argv[1], lambda: sys.argv[2])
while True:
    model(torch.randn(4, 8)).sum().backward()
    time.sleep(0.25)
    job.step()
    if filler.floor_w != printed_w:
        print(f"floor {(printed_w := filler.floor_w):.0f}", flush=True)
