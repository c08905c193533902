"""A simulated run kept as a run folder, with no report."""

import asyncio

from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.frames import Origin
from wattkeep.services.embedded.loop import run_embedded
from wattkeep.store.writing import RunWriter


def record_run(trial, cap_w, folder):
    """With a cap, the GPUs are held there by no controller. With none, Dimmer runs."""
    trial = trial.fixed_at(cap_w) if cap_w else trial
    writer = RunWriter(folder, trial.site, trial.settings, Origin.SIMULATED, trial.scenario.name)
    asyncio.run(run_embedded(Pipeline(trial.site, trial.settings), trial.simulator(), [writer]))
