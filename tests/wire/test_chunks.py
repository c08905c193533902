import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.messages import TICK, any_of, power_frame, windows
from wattkeep.agent.leases import Leases
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.frames import Counter, LinkCounts, LinkStates, NicFrame, Origin
from wattkeep.model.messages.results import JobRacks, RackCapacity, Repairs, Reroute
from wattkeep.model.messages.tables import rows
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.wire.chunks import encode_chunks
from wattkeep.wire.codec import decode


def test_a_busy_nic_frame_is_cut_into_numbered_chunks_under_a_megabyte():
    links = np.arange(1_000_000, dtype=np.int32)
    states = LinkStates(links, (links % 3).astype(np.uint8))
    counts = LinkCounts(
        links[:2], np.full(2, Counter.TRANSITIONS, np.uint8), np.array([7, 9], np.uint32)
    )
    payloads = encode_chunks(NicFrame(TICK, 0, Origin.LIVE, 1, states, counts))
    chunks = [decode(payload) for payload in payloads]
    assert max(map(len, payloads)) < 1_000_000
    assert [(each.chunk, each.chunks) for each in chunks] == [(i, 6) for i in range(6)]
    assert np.array_equal(np.concatenate([each.states.link for each in chunks]), links)
    assert np.array_equal(np.concatenate([each.states.state for each in chunks]), states.state)
    assert np.concatenate([each.counts.rise for each in chunks]).tolist() == [7, 9]
    assert {code for each in chunks for code in each.counts.counter} == {Counter.TRANSITIONS}


@given(st.lists(st.text(max_size=50), max_size=80))
def test_the_pieces_of_a_table_fit_and_hold_its_rows_in_order(devices):
    table = windows(devices)
    payloads = encode_chunks(table, limit_bytes=500)
    assert max(map(len, payloads)) <= 500
    assert [row for payload in payloads for row in rows(decode(payload))] == list(rows(table))


@pytest.mark.parametrize("kind", [Reroute, Repairs, RackCapacity, JobRacks])
@settings(max_examples=3)
@given(draws=st.data())
def test_the_fabrics_tables_are_cut_between_rows(kind, draws):
    table = draws.draw(any_of(kind, 60))
    payloads = encode_chunks(table, limit_bytes=300)
    assert len(payloads) > 1
    assert [row for payload in payloads for row in rows(decode(payload))] == list(rows(table))


def test_what_cannot_be_cut_is_refused():
    with pytest.raises(InputError, match="cannot be cut"):
        encode_chunks(windows(["a", "x" * 600]), limit_bytes=500)


def test_a_power_frame_of_the_largest_site_is_one_message():
    assert len(encode_chunks(power_frame(load_site("million")))) == 1


def test_hosts_get_every_cap_of_a_command_that_is_too_large_for_one_message():
    jobs = tuple(f"unknown@rack-{i:09}" for i in range(40_000))
    caps_w = np.arange(len(jobs), dtype=np.int32) % 500 + 600
    payloads = encode_chunks(CapCommand(100, Origin.LIVE, 120, jobs, caps_w, caps_w * 0, caps_w))
    top_w = np.full(len(jobs), 1200.0)
    hosts = Leases(jobs, top_w, top_w, 100, Settings().lease)
    for payload in payloads:
        hosts.accept(decode(payload), 101)
    assert len(payloads) == 2
    assert (hosts.caps(101) == caps_w).all()
