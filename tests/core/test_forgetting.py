"""A deployment meets new job names for months, so the stages must forget those that have ended."""

from dataclasses import replace

from tests.support.invariants import trial
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.commands import Command
from wattkeep.schema.site_config import SiteConfig
from wattkeep.wire.snapshots import pack_snapshot
from wattkeep_generators.simulator import DEFAULT_START


def state_after(pipeline, given, prefix, start):
    jobs = tuple(job.model_copy(update={"name": prefix + job.name}) for job in given.scenario.jobs)
    simulator = replace(given, scenario=replace(given.scenario, jobs=jobs)).simulator(start)
    for each in simulator:
        for output in pipeline.step(each.tick, each.frames):
            if isinstance(output, Command):
                simulator.obey(output)
    stages = pipeline._domains, *pipeline._networks.values(), pipeline._site
    return pack_snapshot(
        SiteConfig(given.site, given.settings), [stage.snapshot() for stage in stages]
    )


def test_no_stage_remembers_a_job_that_was_capped_and_swung_once_it_has_ended():
    overrides = "grid.profile=ieso", "grid.stage_ramps=false"
    busy, calm = (trial(name, 0, *overrides, site="row") for name in ("demo", "curtailment"))
    pipeline = Pipeline(busy.site, busy.settings)

    during = state_after(pipeline, replace(busy, duration_s=200), "earlier-", DEFAULT_START)
    after = state_after(pipeline, replace(calm, duration_s=300), "later-", DEFAULT_START + 200)

    assert b"earlier-" in during
    assert b"later-" in after
    assert b"earlier-" not in after
