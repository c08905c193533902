"""A stage that is restored from a snapshot must go on as if it had never stopped."""

import os
import zlib
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.messages import plain
from wattkeep.core.memory import recall, remember
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.commands import CapCommand, Command
from wattkeep.model.errors import InputError
from wattkeep.model.results import Alert
from wattkeep.model.settings import Settings
from wattkeep.model.setup import Setup
from wattkeep.model.site_file import load_site
from wattkeep.wire.setup import decode_setup, encode_setup, setup_id
from wattkeep.wire.snapshots import open_snapshot, pack_snapshot, seal_snapshot
from wattkeep_generators.policies import Trial
from wattkeep_generators.scenario import load_scenario

STORED = Path(__file__).with_name("snapshot-version-1.bin")
ROW = Setup(load_site("row"), Settings())


def stages(pipeline):
    return [pipeline._domains, *pipeline._networks.values(), pipeline._site]


def snapshot(pipeline):
    memories = [remember(stage) for stage in stages(pipeline)]
    return seal_snapshot(pack_snapshot(pipeline._site.setup, memories))


def restored(data):
    setup, memories = open_snapshot(data)
    pipeline = Pipeline(setup.site, setup.settings)
    for stage, memory in zip(stages(pipeline), memories, strict=True):
        recall(stage, memory)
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


@pytest.mark.parametrize(
    "case",
    [
        ("demo",),
        ("demo", "hall", "grid.profile=ieso"),
        ("feed-loss",),
        ("bad-sensors",),
        ("controller-loss",),
        ("curtailment",),
        ("link-faults",),
        ("oscillation", "hall", "grid.profile=ieso"),
    ],
    ids="-".join,
)
def test_restoring_every_few_ticks_changes_no_bit_of_any_output(case):
    run = trial(*case)
    unbroken, broken = Pipeline(run.site, run.settings), Pipeline(run.site, run.settings)
    for tick, expected in closed_loop(run, unbroken):
        if tick.tick % 11 == 0:
            broken = restored(snapshot(broken))
        found = broken.step(tick.tick, tick.frames, tick.orders)
        assert plain(found) == plain(expected), f"at tick {tick.tick}"
    assert plain(broken.finish()) == plain(unbroken.finish())


def names_in(memory, processor):
    """Each name in the memory, and whether today's processor still takes it."""
    for name, kept in memory.items():
        yield name, name in processor.STATE
        if hasattr(part := getattr(processor, name, None), "STATE"):
            yield from names_in(kept, part)


def test_a_stored_snapshot_of_version_1_opens_whole_and_its_ramp_and_alerts_go_on():
    """UPDATE_SNAPSHOT=1 rewrites the file. After a release, add a migration instead."""
    run = trial("demo", "row", "grid.profile=ieso")
    ticks = closed_loop(run, pipeline := Pipeline(run.site, run.settings))
    before = [output for _ in range(200) for output in next(ticks)[1]]
    if os.environ.get("UPDATE_SNAPSHOT"):
        STORED.write_bytes(snapshot(pipeline))

    memories = open_snapshot(STORED.read_bytes())[1]
    names = [n for pair in zip(memories, stages(pipeline), strict=True) for n in names_in(*pair)]
    assert len(names) > 100
    assert [name for name, known in names if not known] == []

    stored = restored(STORED.read_bytes())
    after = [output for tick, _ in ticks for output in stored.step(tick.tick, tick.frames)]
    last, first = (
        [each for each in outputs if isinstance(each, CapCommand)][at]
        for outputs, at in ((before, -1), (after, 0))
    )
    assert last.cap_w.min() < 1100
    assert first.cap_w == pytest.approx(last.cap_w, abs=50)
    fired = {each.id for each in before if isinstance(each, Alert) and not each.end}
    assert fired & {each.id for each in after if isinstance(each, Alert) and each.end}


def forged(form):
    return seal_snapshot(msgspec.msgpack.encode([encode_setup(ROW), form]))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a wattkeep snapshot"),
        (b"WKS\x02" + zlib.compress(b"x"), "version 1, not 2; upgrade"),
        (b"WKS\x01junk", "damaged"),
        (forged(["object", "subprocess:Popen", {}]), "not a class of wattkeep's"),
        (forged(["object", "wattkeep.model.deployment:Path", {}]), "not a class of wattkeep's"),
        (forged(["array", "|O", [1], "C", bytes(8)]), "damaged"),
        (forged(["again", 0]), "damaged"),
    ],
    ids=range(7),
)
def test_what_is_no_snapshot_is_refused_with_the_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        open_snapshot(data)


@given(st.data())
def test_a_snapshot_that_is_cut_short_is_refused(data):
    whole = STORED.read_bytes()
    with pytest.raises(InputError):
        open_snapshot(whole[: data.draw(st.integers(0, len(whole) - 100))])


def test_a_set_up_has_one_id_wherever_it_came_from():
    tighter = Setup(replace(ROW.site, limit_w=500_000), ROW.settings)
    assert setup_id(decode_setup(encode_setup(ROW))) == setup_id(ROW) != setup_id(tighter)
