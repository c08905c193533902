"""The port agent on a switch that is a file or a mock of UFM, and a host's own ports."""

import asyncio
import json
import math
import sys

import numpy as np
import pytest
import yaml
from aiohttp import web

from tests.support.cabled import cabling_of
from tests.support.outside import wattkeep, wattkeep_json
from wattkeep import InputError, Origin, RerouteCommand, Settings
from wattkeep.agent.actuators.ports.protocol import OrderRefusedError, PortReading
from wattkeep.agent.actuators.ports.ufm import UfmActuator
from wattkeep.agent.port_controller import PortController
from wattkeep.agent.port_ledger import LedgerFile
from wattkeep.model.errors import DeviceError
from wattkeep.model.fabric.isolation import Bounds
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.deployment.ports import UfmConfig
from wattkeep.services.fabric.port_agent import PortAgent
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.monitor import serving

CABLING = cabling_of(4, 2, rails=2)
LINKS = {CABLING.link_name(link): link for link in range(len(CABLING.cables))}
A, B, SIBLING = "leaf0/11:spine0/1", "leaf1/11:spine0/2", "leaf0/12:spine1/1"
SCRIPT = """
import pathlib, sys
word, file = sys.argv[1], pathlib.Path("off-" + "-".join(sys.argv[2:]))
if word == "query":
    print("disabled" if file.exists() else "up")
else:
    file.touch() if word == "disable" else file.unlink()
"""


def command(*names):
    return RerouteCommand(0, Origin.LIVE, 30, 0, np.array([LINKS[x] for x in names], np.int32))


class Switches:
    def __init__(self):
        self.off, self.deaf, self.broken = set(), False, False
        self.on, self.refusing = PortReading.UP, False

    async def read(self, port):
        return PortReading.DISABLED if f"{port.switch}/{port.port}" in self.off else self.on

    async def set_enabled(self, port, enabled):
        if self.refusing:
            raise OrderRefusedError("not allowed")
        if not self.deaf:
            (self.off.discard if enabled else self.off.add)(f"{port.switch}/{port.port}")
        if self.broken:
            raise DeviceError("no answer")


@pytest.fixture
def switches(tmp_path):
    """Each order goes to a new controller, as after a restart."""
    own, file = Switches(), LedgerFile(tmp_path / "ledger.json")

    def follow(*names, scope=CABLING.switches, keep=()):
        controller = PortController(own, file)
        asyncio.run(controller.follow(command(*names), CABLING, Bounds(0.5, 0.5, keep), scope))
        return controller.summary

    own.follow, own.ledger = follow, file.read
    own.restore = lambda: asyncio.run(PortController(own, file).restore(True, math.inf))
    return own


def test_a_port_goes_out_and_comes_back_but_never_in_shadow_or_out_of_scope(switches, tmp_path):
    switches.follow(A, B, scope=())
    assert (switches.off, [*tmp_path.iterdir()]) == (set(), [])
    assert switches.follow(A, B, scope={"leaf0"}).still_out == [A]
    assert switches.off == {"leaf0/11"}
    assert (switches.follow().put_back, switches.off) == (1, set())


def test_a_port_that_an_operator_switched_off_is_never_switched_on(switches):
    switches.off.add("leaf0/11")
    switches.follow(A)
    switches.follow()
    switches.restore()

    assert switches.off == {"leaf0/11"}


@pytest.mark.parametrize("by_hand", [False, True])
def test_what_an_operator_puts_back_stays_in_until_it_is_asked_for_anew(switches, by_hand):
    switches.follow(A, B)
    switches.off.clear() if by_hand else switches.restore()

    assert switches.follow(A, B).still_out == [] == [*switches.off]
    switches.follow(B)
    assert switches.follow(A, B).still_out == [A]


def test_a_command_that_is_unsafe_is_judged_again(switches):
    own = "gpu0/mlx5_0/1"
    assert switches.follow(A, SIBLING, own, keep={"gpu0"}).still_out == [A]


def test_a_port_that_cannot_be_put_back_still_counts_as_out(switches):
    switches.follow(A)
    switches.deaf = True

    summary = switches.follow(SIBLING)

    assert summary.still_out == [A] and "reads as off" in summary.failures[0]


def test_an_order_that_did_nothing_is_a_failure_and_one_with_no_answer_is_not_forgotten(switches):
    switches.deaf = True
    assert "reads as on" in switches.follow(A).failures[0]
    switches.deaf, switches.broken = False, True
    switches.follow(A)
    assert switches.off and not switches.ledger().taken[A].confirmed
    switches.broken = False
    assert (switches.follow().still_out, switches.off) == ([], set())


def test_a_port_that_an_operator_switched_on_is_left_while_it_trains(switches):
    switches.follow(A)
    switches.off.clear()
    switches.on = PortReading.DOWN

    assert (switches.follow(A).still_out, switches.off) == ([], set())


def test_a_port_that_an_operator_switched_off_after_a_refused_order_is_theirs(switches):
    switches.refusing = True
    assert "not allowed" in switches.follow(A).failures[0]
    switches.refusing, switches.off = False, {"leaf0/11"}
    switches.follow(A)
    switches.follow()

    assert switches.off == {"leaf0/11"}


def test_with_a_ledger_that_cannot_be_written_all_go_back_and_none_is_taken(switches, tmp_path):
    switches.follow(A, B)
    (tmp_path / "ledger.json.new").mkdir()

    switches.restore()
    assert switches.off == set()
    assert "where it can be written" in switches.follow(SIBLING).failures[0]
    assert switches.off == set()


class Feed:
    command = None

    def trouble(self, _):
        return None

    async def run(self):
        await asyncio.Event().wait()


def test_a_users_command_takes_a_port_out_until_commands_stop_or_an_order_comes(tmp_path):
    (tmp_path / "switch.py").write_text(SCRIPT)
    ports = {"command": [sys.executable, "switch.py"], "hold_s": 1, "refresh_s": 0.2}
    (tmp_path / "d.yaml").write_text(yaml.safe_dump({"agent": {"ports": ports}}))
    agent, feed = PortAgent(load_deployment(tmp_path / "d.yaml")), Feed()
    bounds = agent.bounds(CABLING, Settings(), CABLING.switches)

    async def story():
        task = asyncio.create_task(
            agent.run(feed, CABLING, bounds, CABLING.switches, ServiceMetrics())
        )
        async with asyncio.timeout(60):
            for feed.command, still_out in ((command(A), [A]), (None, []), (command(A), [A])):
                while agent.summary.still_out != still_out:  # noqa: ASYNC110 - The agent's doing.
                    await asyncio.sleep(0.1)
        task.cancel()

    def fabric(*words):
        return wattkeep_json("fabric", *words, "--config", "d.yaml", cwd=tmp_path)

    asyncio.run(story())

    assert (agent.summary.put_back, (tmp_path / "off-leaf0-11").exists()) == (1, True)
    assert (
        fabric("restore", "--lapsed")["still_out"]
        == [A]
        == [fabric("status")["taken_out"][0]["link"]]
    )
    assert (fabric("restore")["put_back"], (tmp_path / "off-leaf0-11").exists()) == (1, False)
    (tmp_path / "ports-taken-out.json").write_text("{")
    assert (
        "it is damaged" in wattkeep("fabric", "restore", "--config", "d.yaml", cwd=tmp_path).stderr
    )


def test_ibportstate_needs_to_know_its_own_host(tmp_path):
    (tmp_path / "d.yaml").write_text("agent: {ports: {ibportstate: {}}}")

    with pytest.raises(InputError, match=r"agent\.ports\.host"):
        PortAgent(load_deployment(tmp_path / "d.yaml")).bounds(CABLING, Settings(), {"leaf0"})


def test_ufm_is_asked_to_isolate_a_port_by_its_guid(tmp_path, monkeypatch):
    monkeypatch.setenv("UFM_PASSWORD", "secret")
    bodies, isolated = [], set()

    async def mark(request):
        bodies.append(body := json.loads(await request.read()))
        assert request.headers["Authorization"] == "Basic YWRtaW46c2VjcmV0"
        (isolated.add if body["ports_policy"] == "UNHEALTHY" else isolated.remove)(*body["ports"])
        return web.Response()

    async def listed(_):
        return web.json_response({"isolated_ports": [f"0x{each}" for each in isolated]})

    async def story():
        app = web.Application()
        app.router.add_put("/ufmRest/app/unhealthy_ports", mark)
        app.router.add_get("/ufmRest/resources/isolated_ports", listed)
        async with serving(app, "127.0.0.1", 0) as url:
            config = UfmConfig(url=f"{url}/ufmRest", username="admin", password_env="UFM_PASSWORD")
            controller = PortController(
                ufm := UfmActuator(config, "ufm", 10), LedgerFile(tmp_path / "x")
            )
            for each in (command(A), command()):
                await controller.follow(each, CABLING, Bounds(0.5, 0.5), CABLING.switches)
                assert controller.summary.failures == []
            await ufm.close()

    asyncio.run(story())

    ports = {"ports": ["0000000000000a00_11"]}
    assert bodies == [
        ports | {"ports_policy": "UNHEALTHY", "action": "isolate"},
        ports | {"ports_policy": "HEALTHY"},
    ]
