"""Snapshots that the release's own code takes, in every scenario, go on in today's."""

import pickle
import subprocess
import sys
import zlib

import msgspec
import pytest

from tests.release.checkout import FIXTURES, release_environment
from tests.support.snapshots import CASES, closed_loop, restored, trial
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.results import Alert
from wattkeep.model.state import CLASS_OF_TAG
from wattkeep.schema.site_config import SiteConfig
from wattkeep.wire.migrations.snapshot_v1 import upgrade_state
from wattkeep.wire.site_config import setup_id
from wattkeep.wire.snapshots import field_names, seal_snapshot

AS_THE_RELEASE = """
import pickle, sys
from wattkeep.core.memory import remember
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.commands import Command
from wattkeep.model.settings import Settings
from wattkeep.model.site_file import load_site
from wattkeep.wire.setup import setup_id
from wattkeep.wire.snapshots import pack_snapshot, seal_snapshot
from wattkeep_generators.policies import Trial
from wattkeep_generators.scenario import load_scenario

name, site, *overrides = sys.argv[1:]
scenario = load_scenario(name)
run = Trial(load_site(site), scenario, scenario.over(Settings()).with_overrides(overrides), 3)
pipeline, simulator, taken = Pipeline(run.site, run.settings), run.simulator(), []
for tick in simulator:
    for each in pipeline.step(tick.tick, tick.frames, tick.orders):
        if isinstance(each, Command):
            simulator.obey(each)
    if tick.tick % 37 == 0:
        stages = [pipeline._domains, *pipeline._networks.values(), pipeline._site]
        taken.append(seal_snapshot(pack_snapshot(stages[0].setup, [*map(remember, stages)])))
pickle.dump((setup_id(stages[0].setup), taken), sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return release_environment(tmp_path_factory.mktemp("release"))


def upgraded(data):
    """The release's form of a whole pipeline's stages, in today's."""
    setup, (_, *forms) = msgspec.msgpack.decode(zlib.decompress(data[4:]))
    tags = ["domain_stage", *["fabric_stage"] * (len(forms) - 2), "site_stage"]
    return [setup, ["list", *map(upgrade_state, tags, forms)]]


def unknown_fields(form):
    match form:
        case ["state" | "object", str(tag), dict(fields)]:
            yield from ((tag, name) for name in fields.keys() - field_names(CLASS_OF_TAG[tag]))
            yield from unknown_fields([*fields.values()])
        case list():
            for each in form:
                yield from unknown_fields(each)


# The release had no shedding.
@pytest.mark.parametrize("case", [each for each in CASES if each[0] != "shedding"], ids="-".join)
def test_every_field_finds_its_place_and_the_stages_go_on(case, release):
    name, site, *overrides = case if len(case) > 1 else (*case, "hall")
    command = [sys.executable, "-c", AS_THE_RELEASE, name, site, *overrides]
    its_id, taken = pickle.loads(subprocess.check_output(command, env=release))
    run = trial(*case)

    assert setup_id(SiteConfig(run.site, run.settings)) == its_id
    assert {each for data in taken for each in unknown_fields(upgraded(data))} == set()
    snapshots, pipeline, commands = iter(taken), None, 0
    for tick in run.simulator():
        outputs = pipeline.step(tick.tick, tick.frames) if pipeline else []
        commands += sum(isinstance(each, CapCommand) for each in outputs)
        if tick.tick % 37 == 0:
            pipeline = restored(seal_snapshot(msgspec.msgpack.encode(upgraded(next(snapshots)))))
    assert commands > 37


def test_a_stored_ramp_and_its_alerts_go_on():
    """The file holds the 200th tick of this run, as the release took it."""
    run = trial("demo", "row", "grid.profile=ieso")
    ticks = closed_loop(run, Pipeline(run.site, run.settings))
    before = [output for _ in range(200) for output in next(ticks)[1]]
    form = upgraded((FIXTURES / "pipeline.snapshot").read_bytes())

    stored = restored(seal_snapshot(msgspec.msgpack.encode(form)))

    after = [output for tick, _ in ticks for output in stored.step(tick.tick, tick.frames)]
    last, first = (
        [each for each in outputs if isinstance(each, CapCommand)][at]
        for outputs, at in ((before, -1), (after, 0))
    )
    assert last.cap_w.min() < 1100
    assert first.cap_w == pytest.approx(last.cap_w, abs=50)
    fired = {each.id for each in before if isinstance(each, Alert) and not each.end}
    assert fired & {each.id for each in after if isinstance(each, Alert) and each.end}
