import asyncio
import io
from dataclasses import fields

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.messages import plain
from wattkeep.bus.records import Record
from wattkeep.bus.topics import TopicPartition
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import Curtail, Freeze, Maintenance
from wattkeep.model.messages.frames import NicFrame, Origin, PowerFrame, absent_readings
from wattkeep.model.messages.reports import Deadline, SiteRecord
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.embedded.recording_source import RecordingSource
from wattkeep.services.recorder import Recorder
from wattkeep.store.recording import MARK, Recording, new_recording
from wattkeep.wire.codec import encode

SITE = load_site("hall")
SETTINGS = Settings().with_overrides(["dimmer.trigger=0.9"])


def frames(*ticks):
    bounds, digests = SITE.sensors.domain_bounds, SITE.sensors.digests
    return [
        PowerFrame(t, d, Origin.LIVE, digests[d], absent_readings(bounds[d + 1] - bounds[d]), at)
        for d, at in enumerate(SITE.placements)
        for t in ticks
    ]


def recorded(folder, messages):
    with new_recording(folder / "run.wkr", SiteConfig(SITE, SETTINGS)) as writer:
        recorder = Recorder(SiteConfig(SITE, Settings()), writer)
        for each in messages:
            payload = each if isinstance(each, bytes) else encode(each)
            recorder.take(
                Record(TopicPartition("topic", 0), 0, payload, {"signature": ""}, 10**6),
                isinstance(each, SiteRecord),
            )
    return (folder / "run.wkr").read_bytes()


def played(data, start=None):
    async def play():
        source = RecordingSource(Recording("run.wkr", io.BytesIO(data)), 60, start)
        return [each async for each in source.ticks()]

    return asyncio.run(play())


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("whole"), frames(100, 101, 102))


def test_the_site_and_settings_come_back(whole):
    heading = Recording("run.wkr", io.BytesIO(whole)).heading
    assert heading.settings.model_dump() == SETTINGS.model_dump()
    assert heading.site.tree.devices == SITE.tree.devices
    assert [n.digest for n in heading.site.networks] == [n.digest for n in SITE.networks]
    for name in {each.name for each in fields(SITE)} - {"tree", "networks"}:
        assert getattr(heading.site, name) == getattr(SITE, name)


def test_partitions_that_drifted_are_played_by_tick_and_never_as_live(whole):
    ticks = played(whole)
    assert [(each.tick, len(each.frames)) for each in ticks] == [
        (tick, SITE.domains) for tick in (100, 101, 102)
    ]
    assert {frame.origin for each in ticks for frame in each.frames} == {Origin.REPLAYED}


def test_short_silence_is_played_long_gaps_are_jumped_and_part_ticks_are_trimmed(tmp_path):
    data = recorded(tmp_path, [*frames(99)[1:], *frames(100, 102, 5000), *frames(5001)[:1]])
    ticks = [(each.tick, bool(each.frames)) for each in played(data)]
    assert ticks == [(100, True), (101, False), (102, True), (5000, True)]


def test_an_order_is_played_when_it_took_effect_and_moves_with_its_ticks(tmp_path):
    orders = [Curtail(100, 10**6, 150, 160, 1e3), Deadline(101), Freeze(100)]
    ticks = played(recorded(tmp_path, [*orders, *frames(100, 101, 102)]), start=1100)
    expected = [[Curtail(1100, 10**6, 1150, 1160, 1e3)], [], [Freeze(1100)]]
    assert plain([each.orders for each in ticks]) == plain(expected)


def test_maintenance_is_played_from_the_first_nic_frame_that_came_after_it(tmp_path):
    nic = NicFrame(100, 0, Origin.LIVE, SITE.networks[0].digest)
    order, stray = (Maintenance(100, network, 90, 160, ("*",)) for network in (0, 7))
    ticks = played(recorded(tmp_path, [nic, Deadline(101), order, stray, *frames(100, 101, 102)]))
    assert [each.orders for each in ticks] == [[], [order], []]


def test_garbage_and_frames_of_another_site_are_not_recorded(tmp_path, whole):
    other = PowerFrame(100, 0, Origin.LIVE, 1, absent_readings(1), SITE.placements[0])
    assert recorded(tmp_path, [b"garbage", other, *frames(100, 101, 102)]) == whole


def test_a_kill_costs_only_the_entry_that_was_being_written(whole):
    recording = Recording("run.wkr", io.BytesIO(whole[:-5]))
    assert len(recording.tick) == 3 * SITE.domains - 1
    assert "cut short" in RecordingSource(recording, 60).describe()["notes"][0]


@given(st.floats(0, 1), st.binary(max_size=8), st.booleans())
def test_damage_anywhere_gives_sound_frames_or_a_clear_error(whole, share, junk, cut):
    at = int(share * len(whole))
    try:
        recording = Recording("run.wkr", io.BytesIO(whole[:at] + junk + whole[at:] * (not cut)))
    except InputError as error:
        assert str(error).startswith("run.wkr: ")
        return
    sent = set(map(encode, frames(100, 101, 102)))
    assert {encode(recording.message(i)) for i in range(len(recording.tick))} <= sent


def test_a_newer_version_is_refused(whole):
    with pytest.raises(InputError, match="version 1, not 2; upgrade"):
        played(MARK + b"\x02" + whole[len(MARK) + 1 :])


def test_a_file_is_never_overwritten_and_an_empty_recording_is_not_kept(tmp_path):
    with new_recording(tmp_path / "run.wkr", SiteConfig(SITE, SETTINGS)):
        pass
    assert not list(tmp_path.iterdir())
    (tmp_path / "run.wkr").write_text("precious")
    with pytest.raises(InputError, match="exists"):
        recorded(tmp_path, frames(100))
    assert (tmp_path / "run.wkr").read_text() == "precious"
