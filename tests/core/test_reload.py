"""Reloads, in a closed loop with the simulator."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.invariants import trial
from tests.support.messages import plain
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import CapCommand, Command
from wattkeep.model.messages.results import DimmerEpisode, PowerRows
from wattkeep.model.topology.devices import Level
from wattkeep.model.topology.tree import build_tree
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep_generators.simulator import DEFAULT_START

HALL = load_site("hall")
AT = 100


def run(scenario, site=HALL, overrides=None, first=(), duration_s=240):
    """The outputs of each second, with a reload at `AT` unless `overrides` is None."""
    begun = replace(trial(scenario, 1, *first), duration_s=duration_s)
    simulator, pipeline, seconds = begun.simulator(), Pipeline(HALL, begun.settings), []
    if overrides is not None:
        pipeline.reload(DEFAULT_START + AT, site, Settings().with_overrides(overrides))
    for given in simulator:
        seconds.append(pipeline.step(given.tick, given.frames, given.orders))
        for command in only(Command, seconds[-1]):
            simulator.obey(command)
    assert simulator.score()["breaker_trips"] == 0
    return seconds


def only(kind, outputs):
    return [each for each in outputs if isinstance(each, kind)]


def caps_w(outputs):
    return only(CapCommand, outputs)[0].cap_w


def fullest_msb(outputs):
    (row,) = [each for each in only(PowerRows, outputs) if each.span_s == 1]
    return row.peak_7s_w[-2:].max() / 3.125e6


def changed(level, **changes):
    devices = [replace(d, **changes) if d.level is level else d for d in HALL.tree.devices]
    return replace(HALL, tree=build_tree(devices))


def test_reloading_the_same_set_up_in_an_overload_changes_nothing():
    assert plain(run("demo", overrides=())) == plain(run("demo"))


@pytest.mark.parametrize(
    ("site", "overrides", "share"),
    [
        (HALL, ["dimmer.trigger=0.85"], 0.85),
        (changed(Level.MSB, rating_w=2.8e6), [], 0.97 * 2.8 / 3.125),
    ],
)
def test_a_new_trigger_or_rating_cuts_at_its_tick_and_not_before(site, overrides, share):
    seconds, unchanged = run("steady", site, overrides), run("steady")
    assert plain(seconds[:AT]) == plain(unchanged[:AT])
    assert caps_w(seconds[AT]).min() < caps_w(unchanged[AT]).min() - 50
    settled = np.mean([fullest_msb(each) for each in seconds[-30:]])
    # The meter's mean may pass the trigger by its noise.
    assert share - 0.01 < settled < share + 0.004 < fullest_msb(unchanged[-1])


@pytest.mark.parametrize(
    ("site", "overrides"),
    [(HALL, ["dimmer.gpu_limit_w=700W"]), (changed(Level.RACK, max_cap_w=700), [])],
)
def test_a_new_gpu_limit_reaches_the_command_of_its_tick(site, overrides):
    seconds = run("steady", site, overrides, duration_s=AT + 1)
    assert caps_w(seconds[AT]).max() == 700 < caps_w(seconds[AT - 1]).max()


def test_turning_dimmer_off_ends_its_episodes_and_caps_climb_back():
    seconds = run("demo", overrides=["dimmer.enabled=false"])
    assert [each.end for each in only(DimmerEpisode, seconds[AT])].count(DEFAULT_START + AT) > 0
    assert caps_w(seconds[AT]).min() < 1000 < caps_w(seconds[-1]).min()


def test_new_wiring_restarts_the_domains_and_lets_no_cap_jump():
    seconds = run("steady", changed(Level.RACK, gpus=37), [])
    episodes = {(e.device, e.start): e for s in seconds[: AT + 1] for e in only(DimmerEpisode, s)}
    assert all(each.end for each in episodes.values() if each.start < DEFAULT_START + AT)
    assert (caps_w(seconds[AT + 5]) <= caps_w(seconds[AT - 1]) + 48).all()
    assert max(map(fullest_msb, seconds[AT:])) < 0.98


@pytest.mark.parametrize(
    ("first", "overrides"),
    [
        ((), ["grid.profile=ieso"]),
        (["grid.profile=ieso"], []),
        (["grid.profile=ieso"], ["grid.profile=aeso", "oscillation.pause_s=30s"]),
        ((), ["results.rollup_s=7s", "lease.lease_s=15s", "fabric.reroute=false"]),
    ],
)
def test_whole_parts_can_be_turned_on_and_off(first, overrides):
    (command,) = only(CapCommand, run("demo", HALL, overrides, first)[-1])
    settings = Settings().with_overrides(overrides)
    ramps_down = command.staging is not None and command.staging.stop_ramp_w_per_s > 0
    assert ramps_down == (settings.grid.profile is not None)
    assert command.expires - command.tick == settings.lease.lease_s


def test_a_site_with_other_msbs_is_refused():
    with pytest.raises(InputError, match="cannot change the MSBs"):
        Pipeline(HALL).reload(0, load_site("row"), Settings())
