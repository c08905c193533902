"""Sessions, credentials and the way to the BMC. The fixtures fail a test that leaks a session."""
# ruff: noqa: F811

import asyncio
import ssl
from types import SimpleNamespace

import pytest

from tests.servers.bmc import bmc_server
from tests.servers.bmc_fixtures import actuator, bmc, connect  # noqa: F401
from tests.servers.bmc_service import ROOT, SESSIONS, SYSTEMS, error, link
from tests.servers.programs import wait_for
from wattkeep.agent.actuators.redfish.actuator import RedfishActuator
from wattkeep.model.errors import DeviceError, InputError
from wattkeep.system.redfish import session as redfish_session

OTHER = {f"{SESSIONS}/other": {"token": "theirs", "Context": "another client"}}


def logins(bmc):
    return sum(request.method == "POST" for request in bmc.requests)


async def test_one_session_serves_all_calls_and_is_deleted_at_close(bmc, actuator):
    await actuator.read()
    await actuator.set_limit(0, 400)
    assert (logins(bmc), len(bmc.sessions)) == (1, 1)

    await actuator.close()

    assert bmc.sessions == {}


async def test_an_expired_session_is_replaced_within_the_call(bmc, actuator):
    await actuator.read()
    bmc.sessions.clear()

    await actuator.set_limit(0, 400)

    assert (bmc.gpus[0].limit_w, len(bmc.sessions)) == (400, 1)


async def test_a_401_for_a_session_that_lives_does_not_leak_it(bmc, actuator):
    bmc.overrides["GET", SYSTEMS] = [error(401, "NoValidSession")]

    await actuator.read()

    assert (logins(bmc), len(bmc.sessions)) == (2, 1)


@pytest.mark.parametrize("then", ["read", "close"])
async def test_a_session_whose_reply_was_lost_is_found_and_deleted(bmc, actuator, then):
    bmc.sessions |= OTHER
    bmc.lost_replies = ["POST"]
    with pytest.raises(DeviceError, match="cut off"):
        await actuator.read()
    (lost,) = bmc.sessions.keys() - OTHER

    await getattr(actuator, then)()

    assert lost not in bmc.sessions
    assert bmc.sessions.keys() >= OTHER.keys()


@pytest.mark.parametrize("then", ["read", "close"])
async def test_a_login_outlives_a_cancelled_call(bmc, actuator, then):
    bmc.hang = True
    call = asyncio.create_task(actuator.read())
    await asyncio.to_thread(wait_for, lambda: bmc.requests, "the login to begin")
    call.cancel()
    await asyncio.wait([call])
    bmc.hang = False

    await getattr(actuator, then)()

    assert (logins(bmc), len(bmc.sessions)) == (1, then == "read")


async def test_firmware_that_does_not_know_context_still_gives_a_session(bmc, actuator):
    bmc.knows_context = False

    assert len(await actuator.read()) == 4


async def test_a_full_bmc_is_cleared_of_a_killed_agent_s_session_and_of_no_other(bmc, actuator):
    killed = RedfishActuator("h1", bmc.url, bmc.user, bmc.password)
    await killed.read()
    bmc.sessions |= OTHER
    bmc.session_limit = 2

    assert len(await actuator.read()) == 4

    await killed.close()
    await actuator.close()
    bmc.session_limit = 1
    with pytest.raises(DeviceError, match="no free session"):
        await actuator.read()
    assert bmc.sessions == OTHER


async def test_a_wrong_password_is_tried_ever_more_rarely(bmc, actuator, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now_s)
    monkeypatch.setattr(redfish_session, "time", clock)
    password, bmc.password = bmc.password, "changed"
    tried_at_s = []

    for now_s in range(0, 3600, 30):
        with pytest.raises(DeviceError, match="check the user and password") as refusal:
            await actuator.read()
        tried_at_s += [now_s] * (bmc.failed_logins - len(tried_at_s))
        assert refusal.value.retry_after_s > 0

    assert tried_at_s == [0, 60, 360, 2160]
    bmc.password, now_s = password, 4000
    assert len(await actuator.read()) == 4


async def test_a_refusal_by_400_is_not_taken_for_old_firmware(bmc, actuator):
    bmc.overrides["POST", SESSIONS] = error(400, "UnauthorizedLoginAttempt")

    with pytest.raises(DeviceError, match="refused the login"):
        await actuator.read()
    assert logins(bmc) == 1


async def test_a_wrong_password_is_not_hammered_while_the_bmc_is_full(bmc, actuator):
    bmc.overrides["POST", SESSIONS] = error(503, "SessionLimitExceeded")
    bmc.password = "changed"

    for _ in range(3):
        with pytest.raises(DeviceError, match="no free session"):
            await actuator.read()
    assert bmc.failed_logins == 1


async def test_an_error_does_not_repeat_a_password_that_the_bmc_quotes(bmc, actuator):
    quoted = {"MessageId": "Base.1.0.InternalError", "Message": f"bad {bmc.password}"}
    bmc.overrides["POST", SESSIONS] = 500, {}, {"error": {"@Message.ExtendedInfo": [quoted]}}

    with pytest.raises(DeviceError, match="HTTP 500 InternalError") as failure:
        await actuator.read()
    assert bmc.password not in str(failure.value)


@pytest.mark.parametrize("status", [429, 503])
async def test_a_busy_bmc_is_asked_once_and_says_when_to_come_back(bmc, actuator, status):
    await actuator.read()
    bmc.status, bmc.retry_after_s = status, 7
    bmc.requests.clear()

    with pytest.raises(DeviceError, match=f"HTTP {status}") as failure:
        await actuator.read()

    assert (failure.value.retry_after_s, len(bmc.requests)) == (7, 1)
    bmc.status = None


async def test_every_call_to_a_hanging_bmc_ends(connect):
    bmc, actuator = connect(timeout_s=0.1)
    bmc.hang = True

    async with asyncio.timeout(30):
        for call in (actuator.read, lambda: actuator.set_limit(0, 400)):
            with pytest.raises(DeviceError, match="no answer"):
                await call()
        await actuator.close()


@pytest.mark.parametrize("by", ["link", "redirect", "login"])
async def test_nothing_is_sent_to_another_origin(bmc, actuator, by):
    with bmc_server() as other:
        path, reply = {
            "link": (SYSTEMS, (200, {}, {"Members": [link(other.url + SYSTEMS)]})),
            "redirect": (SYSTEMS, (307, {"Location": other.url + SYSTEMS}, None)),
            "login": (f"{ROOT}/", (200, {}, {"Links": {"Sessions": link(other.url + SESSIONS)}})),
        }[by]
        bmc.overrides["GET", path] = reply

        with pytest.raises(DeviceError, match="points away"):
            await actuator.read()
        await actuator.close()
        assert other.requests == []


async def test_proxy_variables_are_ignored(actuator, monkeypatch):
    with bmc_server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")

        await actuator.read()

        assert proxy.requests == []


async def test_a_certificate_is_verified_unless_that_is_turned_off():
    with bmc_server(tls=True) as server:
        access = "h1", server.url, server.user, server.password
        doubting = RedfishActuator(*access)
        with pytest.raises(DeviceError, match=r"not trusted \(self.signed.*CA file"):
            await doubting.read()
        await doubting.close()
        assert server.requests == []

        for tls in (ssl.create_default_context(cafile=server.ca_file), False):
            trusting = RedfishActuator(*access, tls=tls)
            assert len(await trusting.read()) == 4
            await trusting.close()
        assert (server.sessions, server.violations) == ({}, [])


@pytest.mark.parametrize("url", ["bmc-1", "ftp://bmc-1", "https://root:hunter2@bmc-1", "http://["])
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(InputError, match=r"^h1: the BMC's URL") as failure:
        RedfishActuator("h1", url, "root", "hunter2")
    assert "hunter2" not in str(failure.value)
