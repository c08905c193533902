"""The calendar of curtailments, by the command line and from a real OpenADR server."""

import asyncio
import json
import sys
import time
import warnings
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

import pytest

from tests.servers.programs import free_ports
from tests.support.halls import site_of
from tests.support.one_process import Plant, one_process
from tests.support.outside import wattkeep_json
from tests.support.virtual_clock import run_on_virtual_clock
from wattkeep import open_run
from wattkeep.model.messages.commands import Curtail, EndCurtail
from wattkeep.schema.deployment.openadr import OpenAdrConfig
from wattkeep.services.control.client import ControlClient
from wattkeep.services.control.local import LocalControlClient
from wattkeep.services.openadr.booker import Booker
from wattkeep.services.openadr.client import follow_events
from wattkeep.services.openadr.events import Event

# It draws 2 kW and 16 GPUs of 700 W, which is 13.2 kW. At their floor of 200 W that is 5.2 kW.
SITE = site_of("""
version: 2
name: row
platform: h100
devices:
  - {name: pdu, level: pdu, rating: 30kW}
  - {name: r1, level: rack, parent: pdu, gpus: 16, psus: 0, load: 2kW, hosts: "gpu[1-2]"}
""")
HOUR = 3600


def on_the_site(folder, story):
    plant = Plant(SITE)

    async def main():
        async with one_process(folder, SITE, plant) as run:
            client = ControlClient(run.site.bus, run.site.setup, run.site._signer, 5)
            await asyncio.sleep(70)

            async def give(order):
                await client.present()
                assert (await client.send([order], ""))["ok"]

            async def power_after(seconds):
                await asyncio.sleep(seconds)
                return plant.power_w()[SITE.tree.index["pdu"]]

            await story(client, give, power_after, int(time.time()))

    run_on_virtual_clock(main())


def test_the_lowest_order_in_force_wins_and_tomorrows_ends_nothing(tmp_path):
    async def story(client, give, power_after, now):
        await give(Curtail(now, 12_000, now, now + HOUR, 500))
        await give(Curtail(now, 8000, now + 24 * HOUR, now + 25 * HOUR, 500))
        await give(Curtail(now, 10_000, now, now + HOUR, 500, "deep"))
        assert 9500 < await power_after(60) <= 10_000
        await give(EndCurtail(now, "deep"))
        assert 11_400 < await power_after(400) <= 12_000
        await give(Curtail(now, 11_000, now + 300, now + HOUR, 500))
        assert 10_400 < await power_after(60) <= 11_000
        assert [each.power_w for each in (await client.status()).curtailments] == [11_000, 8000]

    on_the_site(tmp_path, story)

    rows = open_run(tmp_path / "state").rows("SELECT id, power_w FROM curtailment")
    assert {(row["id"], row["power_w"]) for row in rows} == {
        ("", 12_000),
        ("", 8000),
        ("deep", 10_000),
        ("", 11_000),
    }


def test_a_forecast_knows_the_floors_and_the_ramp(tmp_path):
    async def story(client, give, power_after, now):
        fits, deep, slow = [
            await client.forecast(Curtail(now, power_w, now + 60, now + 60 + HOUR, ramp))
            for power_w, ramp in ((10_000, 500), (4000, 500), (10_000, 1))
        ]
        assert (fits.power_w, fits.lowest_w) == pytest.approx((13_200, 5200), rel=0.02)
        assert fits.feasible and 0 < fits.work_lost < 200 / 700
        assert fits.gpu_hours_lost == pytest.approx(16 * fits.work_lost)
        assert "the least that it can be brought to" in deep.refusal
        assert "steeper ramp" in slow.refusal

    on_the_site(tmp_path, story)


async def control(folder, *words):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "wattkeep_cli", "control", *words, "--run", folder / "state"),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    said, _ = await process.communicate()
    return process.returncode, said.decode()


async def until(question):
    async with asyncio.timeout(90):
        while not (answer := await question()):  # noqa: ASYNC110 - Another task brings it about.
            await asyncio.sleep(0.2)
    return answer


@asynccontextmanager
async def utility(port):
    with warnings.catch_warnings(action="ignore"):
        from openleadr import OpenADRServer

        server = OpenADRServer("utility", http_port=port, show_fingerprint=False)
    server.add_handler("on_create_party_registration", lambda _: ("ven-1", "registration-1"))
    server.add_handler("on_register_report", lambda report: [])
    await server.run()
    try:
        yield server
    finally:
        await server.stop()


@pytest.mark.filterwarnings("ignore")
def test_events_from_a_server_that_starts_late_are_judged_held_cancelled_and_reported(tmp_path):
    plant, port, answers = Plant(SITE), free_ports(1)[0], {}
    url = f"http://127.0.0.1:{port}/OpenADR2/Simple/2.0b"
    terms = {"lowest": "6kW", "levels": ["10kW", "5.5kW"], "ramp_per_min": "60kW", "poll_s": 0.2}
    config = OpenAdrConfig(url=url, name="row", **terms)

    def note(ven_id, event_id, opt_type):
        answers[event_id] = opt_type

    def ask(server, name, level):
        interval = {"dtstart": datetime.now(UTC), "duration": timedelta(hours=1)}
        interval["signal_payload"] = level
        server.add_event("ven-1", "simple", "level", [interval], note, event_id=name)

    async def is_held():
        means_w = open_run(tmp_path / "state").table("power", device="site")["peak_7s_w"]
        return len(answers) == 2 and (means_w <= 10_000).sum() >= 3

    async def story(client):
        async def none_stands():
            return not (await client.status()).curtailments

        await asyncio.sleep(1)
        async with utility(port) as server:
            ask(server, "mild", 1)
            ask(server, "deep", 2)
            await until(is_held)
            assert answers == {"mild": "optIn", "deep": "optOut"}
            (order,) = json.loads((await control(tmp_path, "status", "--json"))[1])["orders"]
            assert (order["id"], order["power_w"]) == ("openadr/mild/0/1", 10_000)
            assert order["by"].startswith("OpenADR, as row")
            server.cancel_event("ven-1", "mild")
            await until(none_stands)
            await asyncio.sleep(2)

    async def main():
        async with one_process(tmp_path, SITE, plant, kafka={"snapshot_s": 2}) as run:
            client = LocalControlClient(run.site.folder, 20)
            task = asyncio.create_task(follow_events(config, "openadr", Booker(config, client)))
            try:
                await story(client)
            finally:
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task

    asyncio.run(main())

    report = "report", "curtailment", "state", "--id", "openadr/mild/0/1", "--min-held", "1%"
    proof = wattkeep_json(*report, cwd=tmp_path)
    assert proof["ok"] and proof["target_w"] == 10_000 and proof["by"].startswith("OpenADR")


def test_the_commands_book_list_and_refuse(tmp_path):
    order = "curtail", "--to", "10kW", "--at", "1h", "--duration", "1h"

    async def main():
        async with one_process(tmp_path, SITE, Plant(SITE), kafka={"snapshot_s": 2}) as run:
            client = LocalControlClient(run.site.folder, 20)
            await until(lambda: client.forecast(Curtail(0, 1, 0, 1, 1.0)))
            return [
                await control(tmp_path, *words)
                for words in (
                    order,
                    (*order, "--id", "[red]dr"),
                    ("silence", "--rule", "sensor-missing", "--duration", "1h"),
                    ("curtail", "--to", "1kW", "--at", "1h", "--duration", "1h", "--dry-run"),
                    ("curtail", "--end", "--id", "other"),
                    ("acknowledge", "overload"),
                    ("status",),
                )
            ]

    (codes, (*_, dry_run, ended, acknowledged, status)) = zip(*asyncio.run(main()), strict=True)

    assert codes == (0, 0, 0, 1, 2, 1, 0)
    assert "not feasible" in dry_run and "That replaces the order for 10 kW" in dry_run
    assert "[red]dr" in ended and "no such alert" in acknowledged
    assert status.count("under 10 kW") == 2 and "curtail [red]dr" in status
    assert "sensor-missing at site" in status


def event(name, kind, value, **more):
    signal = {"signal_name": name, "signal_type": kind, **more}
    signal["intervals"] = [{"duration": timedelta(minutes=1), "signal_payload": value}] * 2
    period = {"dtstart": datetime.fromtimestamp(600, UTC)}
    return Event("e", 0, False, False, True, {"active_period": period, "event_signals": [signal]})


KILOWATTS = {"measurement": {"unit": "W", "scale": "k"}}


@pytest.mark.parametrize(
    ("given", "power_w"),
    [
        (event("SIMPLE", "level", 2), 7000),
        (event("LOAD_DISPATCH", "setpoint", 6, **KILOWATTS), 6000),
        (event("LOAD_DISPATCH", "delta", -2, **KILOWATTS), 8000),
        (event("LOAD_DISPATCH", "multiplier", 0.5), 5000),
    ],
)
def test_each_signal_gives_a_power_for_each_interval(given, power_w):
    found = [(x.start, x.end, x.power_w) for x in given.intervals([9000, 7000], 10_000)]

    assert found == [(600, 660, power_w), (660, 720, power_w)]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (event("SIMPLE", "level", 3), "no power for level 3"),
        (event("LOAD_DISPATCH", "setpoint", 6), "not given in watts"),
        (event("ELECTRICITY_PRICE", "price", 6), "not understood"),
    ],
)
def test_a_signal_that_gives_no_sure_power_is_declined(given, cause):
    with pytest.raises(ValueError, match=cause):
        given.intervals([9000, 7000], 10_000)
