"""Closes the loop between the simulator and the pipeline, with no sinks and no event loop."""

from collections.abc import Callable, Sequence

from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.commands import Command
from wattkeep.model.messages.frames import Message
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.simulator import Simulator


def run_trial(
    trial: Trial, watch: Callable[[Simulator, Sequence[Message]], None] | None = None
) -> Simulator:
    """Run to the end and return the simulator, for its score. `watch` sees every tick."""
    simulator, pipeline = trial.simulator(), Pipeline(trial.site, trial.settings)
    for given in simulator:
        outputs = pipeline.step(given.tick, given.frames, given.orders)
        for output in outputs:
            if isinstance(output, Command):
                simulator.obey(output)
        if watch:
            watch(simulator, outputs)
    return simulator
