"""A BMC with its actuator. Each test also checks that the BMC's rules were kept."""

from contextlib import ExitStack

import pytest

from tests.servers.bmc import bmc_server
from wattkeep.agent.actuators.redfish.actuator import RedfishActuator


@pytest.fixture
async def connect():
    pairs = []
    with ExitStack() as servers:

        def start(gpus=4, timeout_s=30.0):
            bmc = servers.enter_context(bmc_server(gpus))
            actuator = RedfishActuator("h1", bmc.url, bmc.user, bmc.password, timeout_s=timeout_s)
            pairs.append((bmc, actuator))
            return bmc, actuator

        yield start
        for bmc, actuator in pairs:
            await actuator.close()
            assert bmc.violations == []


@pytest.fixture
def bmc():
    with bmc_server() as server:
        yield server
        assert server.violations == []
        assert [s for s in server.sessions.values() if s["Context"] != "another client"] == []


@pytest.fixture
async def actuator(bmc):
    actuator = RedfishActuator("h1", bmc.url, bmc.user, bmc.password, timeout_s=30)
    yield actuator
    await actuator.close()
