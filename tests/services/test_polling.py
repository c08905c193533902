"""The gateway's pollers and its listener, as far as the frames on the bus."""

import asyncio
import gzip
import socket
import threading
import time
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.servers.programs import HOST, free_ports
from tests.servers.prometheus import PASSWORD, USER, prometheus_with
from tests.support.pollers import pollers_of, write_files
from tests.support.virtual_clock import run_on_virtual_clock
from wattkeep.bus.memory import MemoryBus
from wattkeep.bus.reading import last_records
from wattkeep.bus.topics import Topics
from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.sources.pollers.host_lookup import HostLookup
from wattkeep.ingest.sources.pollers.protocol import Poll
from wattkeep.model.errors import DeviceError, InputError
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.gateway.intake import GatewayIntake
from wattkeep.services.gateway.polling import poll_forever, poll_once
from wattkeep.services.gateway.service import Gateway
from wattkeep.services.gateway.sources import GatewaySources
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.system.tasks import until_first_ends
from wattkeep.wire.codec import decode

TOKEN = "a-token-of-some-length"


@asynccontextmanager
async def gateway(folder, pollers=None, **keys):
    """Gives its intake, and a function for its frames, each with the time of its sending."""
    deployment = load_deployment(write_files(folder, **keys))
    site, bus = load_site(folder / "site.yaml"), MemoryBus(deployment.kafka)
    intake = GatewayIntake(SiteConfig(site, deployment.settings), deployment.gateway)
    sources = GatewaySources(pollers) if pollers else GatewaySources.of(deployment, site)
    metrics = ServiceMetrics()
    task = asyncio.create_task(Gateway(bus, deployment.gateway, intake, None, metrics).run(sources))

    async def frames():
        records = await last_records(bus, Topics(bus.config, site).power, 1000)
        return [(each.time_ms / 1000, decode(each.value)) for each in records]

    await asyncio.sleep(0)
    while metrics.troubles and not task.done():  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    try:
        yield intake, frames
    finally:
        task.cancel()
        await asyncio.wait([task])


class Meter:
    interval_s, timeout_s = 1, 2

    def __init__(self, name, replies):
        self.name, self._replies = name, iter(replies)

    async def poll(self):
        if (reply := next(self._replies, None)) is None:
            await asyncio.Event().wait()
        if isinstance(reply, Exception):
            raise reply
        return Poll([Metric("meter", {"device": self.name}, {"power_w": reply}, None)])

    async def close(self): ...


def test_a_device_that_hangs_or_trips_a_bug_delays_no_frame(tmp_path, caplog):
    async def watch():
        odd = [5000.0] * 15 + [KeyError("s3cret"), DeviceError("it is busy")] * 20
        pollers = [Meter("pdu", [9000.0] * 20), Meter("ups", [9000.0] * 99), Meter("main", odd)]
        async with gateway(tmp_path, pollers) as (intake, frames):
            await asyncio.sleep(40)
            return intake.counts.readings, await frames()

    readings, frames = run_on_virtual_clock(watch())

    assert readings == 20 + 40 + 15
    assert max(sent_s - frame.tick - 1 for sent_s, frame in frames[12:]) < 0.06
    assert [caplog.text.count(each) for each in ("KeyError", "it is busy", "s3cret")] == [1, 1, 0]


async def test_endpoints_that_hang_or_fail_delay_no_other_and_are_named_once(
    tmp_path, caplog, monkeypatch
):
    over, bodies, metrics = asyncio.Event(), [], ServiceMetrics()
    monkeypatch.setenv("TOKEN", TOKEN)

    async def answer(request):
        if request.path == "/hangs":
            await over.wait()
        is_in = request.headers["Authorization"] == f"Bearer {TOKEN}" and request.path == "/ok/"
        return web.Response(text="up 1", status=200 if is_in else 401)

    async def take(name, poll):
        bodies.append((name.split("/")[3], poll.text))
        named = "/fails: it answered 401" in caplog.text and "/hangs: it did not" in caplog.text
        if len(bodies) >= 5 and named:
            over.set()

    async with RawTestServer(answer, host=HOST) as server, asyncio.timeout(60):
        urls = [f"http://{HOST}:{server.port}/{path}" for path in ("hangs", "fails?s3cret", "ok/")]
        entry = {"urls": urls, "interval_s": 0.05, "timeout_s": 3, "token_env": "TOKEN"}
        pollers = pollers_of(tmp_path, scrape=[entry])
        await until_first_ends(poll_forever(pollers, take, metrics), over.wait())
    assert set(bodies) == {("ok", b"up 1")}
    assert caplog.text.count("it answered 401") == caplog.text.count("/hangs: it did not") == 1
    assert "s3cret" not in caplog.text
    ups = [
        metrics.registry.get_sample_value("wattkeep_poller_up", {"poller": p.name}) for p in pollers
    ]
    assert ups == [0, 0, 1]


@pytest.mark.servers
async def test_prometheus_gives_each_sample_once_with_its_own_time(tmp_path, monkeypatch):
    now = int(time.time())
    samples = "".join(
        f'pdu_power_watts{{pdu="{name}"}} {t - now + 1000} {t}\n'
        for name, ticks in (("pdu", range(now - 10, now + 300)), ("strip", [now - 100]))
        for t in ticks
    )
    monkeypatch.setenv("PASSWORD", PASSWORD)
    with prometheus_with(tmp_path, samples, secured=True) as url:
        access = {
            "username": USER,
            "password_env": "PASSWORD",
            "ca_file": "ca.pem",
            "timeout_s": 30,
        }
        queries = ['pdu_power_watts{pdu=~"pdu|strip"}', "pdu_power_watts{pdu='strip'}"]
        *_, alive, dead = pollers = pollers_of(
            tmp_path,
            scrape=[{"urls": [f"{url}/metrics"]} | access],
            prometheus=[{"url": url, "queries": queries} | access],
        )
        metrics = []
        while len(metrics) < 3:
            metrics += (await poll_once(alive)).metrics
            await asyncio.sleep(0.2)
        with pytest.raises(DeviceError, match="no such series has had a sample"):
            await poll_once(dead)
        assert b"prometheus_build_info" in (await poll_once(pollers[0])).text
        for each in pollers:
            await each.close()

    ticks = [each.time_ms // 1000 for each in metrics]
    assert {each.tags["pdu"] for each in metrics} == {"pdu"}
    assert ticks == list(range(ticks[0], ticks[-1] + 1))
    assert [each.fields["value"] for each in metrics] == [tick - now + 1000 for tick in ticks]


async def test_the_listener_takes_what_telegraf_sends_from_whoever_has_the_token(tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    (port,), line = free_ports(1), b"meter,device=pdu power_w=9000\n"
    posts = [
        ("/telegraf", line, {"Authorization": f"Bearer {TOKEN}"}, 204),
        ("/api/v2/write?bucket=b", gzip.compress(line), {"Content-Encoding": "gzip"}, 204),
        (
            "/write?db=b",
            b"garbage\n" + line,
            {"Authorization": aiohttp.encode_basic_auth("x", TOKEN)},
            204,
        ),
        ("/query", b"q=CREATE+DATABASE+b", {}, 200),
        ("/write", line, {"Authorization": "Token wrong"}, 401),
        ("/write", line, {"Origin": "http://example.org"}, 403),
        ("/write", gzip.compress(line * 200_000), {"Content-Encoding": "gzip"}, 413),
    ]
    listen = {"address": port, "token_file": "token"}

    async with gateway(tmp_path, listen=listen) as (intake, _), aiohttp.ClientSession() as client:
        for path, body, headers, status in posts:
            headers = {"Authorization": f"Token {TOKEN}"} | headers
            async with client.post(
                f"http://{HOST}:{port}{path}", data=body, headers=headers
            ) as reply:
                assert reply.status == status, path

    assert (intake.counts.readings, intake.counts.rejected) == (3, 1)


def test_a_listener_beyond_loopback_needs_a_token(tmp_path):
    deployment = load_deployment(write_files(tmp_path, listen={"address": "0.0.0.0:8186"}))

    with pytest.raises(InputError, match=r"d.yaml:\d+: beyond loopback it needs a token"):
        GatewaySources.of(deployment, load_site(tmp_path / "site.yaml"))


@pytest.fixture
def hung_names(monkeypatch):
    """A name server that hangs on every name in the list, and knows all others as this machine."""
    names, asked, released, real = set(), [], threading.Event(), socket.getaddrinfo

    def look_up(host, *others, **options):
        asked.append(host)
        if host in names:
            released.wait()
            raise socket.gaierror
        return real(HOST, *others, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    yield names, asked, released
    released.set()


async def test_names_that_hang_delay_no_other_exporter(tmp_path, hung_names):
    names, _, released = hung_names
    names |= {f"dead{i}" for i in range(1, 41)}
    heard = asyncio.Event()

    async def answer(_):
        return web.Response(text="up 1")

    async def take(*_):
        heard.set()

    async with RawTestServer(answer, host=HOST) as server, asyncio.timeout(20):
        scrape = {"urls": [f"http://{{host}}:{server.port}/"], "hosts": "dead[1-40],sound"}
        pollers = pollers_of(tmp_path, scrape=[scrape])
        try:
            await until_first_ends(poll_forever(pollers, take, ServiceMetrics()), heard.wait())
        finally:
            released.set()

    assert heard.is_set()


async def test_a_device_keeps_its_address_while_its_name_hangs(hung_names):
    names, asked, _ = hung_names
    lookup = HostLookup("pdu", 0.5)
    first = await lookup.address()
    names.add("pdu")

    assert [first, await lookup.address(), await lookup.address()] == [HOST] * 3
    assert len(asked) == 2


async def test_an_exporter_that_answers_for_others_gives_each_its_own_instance(tmp_path):
    async def answer(_):
        return web.Response(text="up 1")

    async with RawTestServer(answer, host=HOST) as server:
        url = f"http://{HOST}:{server.port}/snmp"
        scrapes = [
            {"urls": [url + "?target={host}&token=secret"], "hosts": "pdu[1-2]"},
            {"urls": [url + "?target=pdu1&module=banks"]},
        ]
        pollers = pollers_of(tmp_path, scrape=scrapes)
        instances = [(await poll_once(each)).instance for each in pollers]
        await asyncio.gather(*(each.close() for each in pollers))

    assert instances == ["pdu1", "pdu2", "pdu1"]
    assert [each.name.removeprefix(url) for each in pollers] == [
        " for pdu1",
        " for pdu2",
        " for pdu1 (2)",
    ]
