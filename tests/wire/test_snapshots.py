"""A stage that is restored from a snapshot must go on as if it had never stopped."""

import zlib
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.messages import plain
from tests.support.snapshots import CASES, closed_loop, restored, snapshot, trial
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.errors import InputError
from wattkeep.model.jobs import Job
from wattkeep.model.state import State
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.wire.site_config import decode_setup, encode_setup, pack_setup, setup_id, unpack_setup
from wattkeep.wire.snapshots import open_snapshot, seal_snapshot

ROW = SiteConfig(load_site("row"), Settings())
ONES = ["array", "<f8", [2], "C", np.ones(2).tobytes()]


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_restoring_every_few_ticks_changes_no_bit_of_any_output(case):
    run = trial(*case)
    unbroken, broken = Pipeline(run.site, run.settings), Pipeline(run.site, run.settings)
    for tick, expected in closed_loop(run, unbroken):
        if tick.tick % 11 == 0:
            broken = restored(snapshot(broken))
        found = broken.step(tick.tick, tick.frames, tick.orders)
        assert plain(found) == plain(expected), f"at tick {tick.tick}"
    assert plain(broken.finish()) == plain(unbroken.finish())


def forged(form):
    return seal_snapshot(msgspec.msgpack.encode([encode_setup(ROW), form]))


def test_what_a_later_release_has_added_is_skipped_and_what_is_missing_takes_its_default():
    added = ["object", "a_later_class", {"kind": ["enum", "a_later_enum", 1], "values": ONES}]
    job = ["object", "job", {"name": "a", "gpus": 8, "a_later_field": added}]
    gate = ["state", "tick_gate", {"a_later_processor": ["state", "later", {"x": 1}]}]

    found = open_snapshot(forged(["list", job, gate, ["again", 0]]))[1]

    assert found[:2] == [Job("a", 8), State("tick_gate", {})]
    assert found[2].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a wattkeep snapshot"),
        (b"WKS\x03" + zlib.compress(b"x"), "up to version 2, not 3; upgrade"),
        (b"WKS\x01junk", "damaged"),
        (b"WKS\x01" + forged(["object", "subprocess:Popen", {}])[4:], "damaged"),
        (forged(["object", "subprocess:Popen", {}]), "not a tag of wattkeep's"),
        (forged(["object", "octave", {}]), "octave lacks its"),
        (forged(["array", "|O", [1], "C", bytes(8)]), "damaged"),
        (forged(["again", 0]), "damaged"),
    ],
    ids=range(8),
)
def test_what_is_no_snapshot_is_refused_with_the_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        open_snapshot(data)


WHOLE = snapshot(Pipeline(ROW.site, ROW.settings))


@given(st.integers(0, len(WHOLE) - 100))
def test_a_snapshot_that_is_cut_short_is_refused(length):
    with pytest.raises(InputError):
        open_snapshot(WHOLE[:length])


def test_a_set_up_has_one_id_wherever_it_came_from():
    tighter = SiteConfig(replace(ROW.site, limit_w=500_000), ROW.settings)
    assert setup_id(decode_setup(encode_setup(ROW))) == setup_id(ROW) != setup_id(tighter)


def test_only_changed_settings_are_stored_and_those_of_a_later_release_are_skipped():
    setup = SiteConfig(ROW.site, Settings().with_overrides(["lease.lease_s=25"]))
    stored = msgspec.msgpack.decode(pack_setup(setup), type=dict[str, msgspec.Raw])
    assert msgspec.msgpack.decode(stored["settings"]) == {"lease": {"lease_s": 25}}

    stored["settings"] = {"lease": {"lease_s": 25, "later_s": 1}, "later": {"on": True}}
    assert unpack_setup(msgspec.msgpack.encode(stored)).settings == setup.settings
