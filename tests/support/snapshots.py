"""An embedded pipeline through a snapshot and back, beside a simulated site."""

from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.commands import Command
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.wire.snapshots import open_snapshot, pack_snapshot, seal_snapshot
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.scenario import load_scenario

CASES = [
    ("demo",),
    ("demo", "hall", "grid.profile=ieso"),
    ("feed-loss",),
    ("bad-sensors",),
    ("controller-loss",),
    ("coolant-loss",),
    ("curtailment",),
    ("shedding", "mixed"),
    ("link-faults",),
    ("oscillation", "hall", "grid.profile=ieso"),
]
"""Arguments of `trial` that, between them, give every processor some state."""


def snapshot(pipeline):
    states = [stage.snapshot() for stage in pipeline.stages]
    return seal_snapshot(pack_snapshot(pipeline.stages[0].setup, states))


def restored(data):
    setup, states = open_snapshot(data)
    pipeline = Pipeline(setup.site, setup.settings)
    for stage, state in zip(pipeline.stages, states, strict=True):
        stage.restore(state)
    return pipeline


def trial(name, site="hall", *overrides):
    scenario = load_scenario(name)
    return Trial(load_site(site), scenario, scenario.over(Settings()).with_overrides(overrides), 3)


def closed_loop(trial, pipeline):
    simulator = trial.simulator()
    for tick in simulator:
        outputs = pipeline.step(tick.tick, tick.frames, tick.orders)
        for command in (each for each in outputs if isinstance(each, Command)):
            simulator.obey(command)
        yield tick, outputs
