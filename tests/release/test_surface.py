"""A program that was written against the release finds every name, and gets the same answers."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from tests.release.checkout import FIXTURES
from tests.release.golden import COMMANDS, output_of
from tests.release.surface import surface
from tests.servers.programs import HOST, free_ports
from tests.support.pages import get
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.monitor import monitored

CHANGED = Path(__file__).with_name("changed")
"""Summaries of the runs that Dimmer now decides otherwise. UPDATE_CHANGED=1 writes them anew.

It holds the worst recent load just under the trigger, where the release held the mean 1% lower. It
gives idle GPUs a start cap, and weighs full devices together. And the release's fallback filled the
rating, so that any load which the site lacks passed it. Its alerts named no dark panel, and called
a flapping link down. It held a curtailment on the ordered line, which noise then crossed.
And it made two incidents of one port's flaps.
"""
OTHERWISE = [
    *(f"simulate-{name}" for name in ("bad-sensors", "controller-loss", "curtailment", "demo")),
    *(f"simulate-{name}" for name in ("feed-loss", "link-faults", "own-files", "steady", "surge")),
    "replay-ports.csv",
    "replay-recording",
]


def stored(name):
    return json.loads((FIXTURES / name).read_text())


def differences(then, now, at=""):
    """What `now` lacks or has changed. It may have keys that are new."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if key in now:
                yield from differences(value, now[key], f"{at}.{key}")
            else:
                yield f"{at}.{key} is gone"
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for i, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{at}[{i}]")
    # Processors round the last bits of a sum differently.
    elif now != (pytest.approx(then, rel=1e-4, abs=1e-6) if type(then) is float else then):
        yield f"{at} was {then!r}, and is {now!r}"


@pytest.mark.parametrize("kind", stored("surface.json"))
def test_no_released_name_has_disappeared(kind):
    assert sorted(set(stored("surface.json")[kind]) - set(surface()[kind])) == []


async def test_a_service_answers_at_every_released_route():
    (port,) = free_ports(1)
    async with monitored(ServiceMetrics(), (HOST, port)):
        for route in stored("routes.json")["monitor"]:
            assert (await asyncio.to_thread(get, f"http://{HOST}:{port}{route}"))[0] == 200


@pytest.mark.parametrize("name", OTHERWISE)
def test_a_run_that_is_decided_otherwise_has_every_key_no_trip_and_about_the_work(name, tmp_path):
    then, now = stored(f"golden/{name}.json"), output_of(name, tmp_path / "run")

    assert [each for each in differences(then, now) if each.endswith("is gone")] == []
    if then.get("score"):
        assert now["score"]["breaker_trips"] == 0
        # A job that starts with no controller keeps its start cap, since nothing may raise it.
        # A curtailment is held 0.5% under its line.
        lost = {"simulate-controller-loss": 0.05, "simulate-curtailment": 0.005}.get(name, 0.001)
        assert now["score"]["throughput"] > then["score"]["throughput"] - lost
    if os.environ.get("UPDATE_CHANGED"):
        (CHANGED / f"{name}.json").write_text(json.dumps(now, indent=1) + "\n")
    assert list(differences(json.loads((CHANGED / f"{name}.json").read_text()), now)) == []


@pytest.mark.parametrize("name", [name for name in COMMANDS if name not in OTHERWISE])
def test_each_scenario_reader_and_plan_gives_what_the_release_gave(name, tmp_path):
    now = output_of(name, tmp_path / "run")

    assert list(differences(stored(f"golden/{name}.json"), now)) == []


def test_a_lost_key_and_a_changed_figure_are_noticed_and_a_new_key_is_not():
    then = {"power": {"mean_w": 100.0, "limit_w": None}, "jobs": [{"gpus": 8}]}
    now = {"power": {"mean_w": 100.1, "peak_w": 1.0}, "jobs": [{"gpus": 8}]}

    assert list(differences(then, now)) == [
        ".power.mean_w was 100.0, and is 100.1",
        ".power.limit_w is gone",
    ]
