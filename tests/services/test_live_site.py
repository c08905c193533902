"""A site in one process through stops, kills, power cuts and failing disks, in virtual time."""

import asyncio
import resource
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from itertools import product
from unittest.mock import patch

import pytest

from tests.support.halls import site_of
from tests.support.one_process import Plant, messages, one_process
from tests.support.virtual_clock import START_S, run_on_virtual_clock
from wattkeep import open_run
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.messages.commands import CapCommand, Curtail, Freeze, Reload, Resume
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.control.client import ControlClient
from wattkeep.services.control.local import LocalControlClient
from wattkeep.store.history import History
from wattkeep.store.journal import Journal
from wattkeep.wire.site_config import encode_setup
from wattkeep_sinks.views.dashboard.state import DashboardState
from wattkeep_sinks.views.dashboard.views import VIEWS

TEXT = """
version: 2
name: row
platform: h100
devices:
  - {name: pdu, level: pdu, rating: 18kW}
  - {name: r1, level: rack, parent: pdu, gpus: 16, psus: 4, load: 8kW, hosts: "gpu[1-2]"}
"""
SITE = site_of(TEXT)
FALLBACK_W = (18_000 - 8000) // 16


async def order(run, make):
    live = run.site
    client = ControlClient(live.bus, live.setup, live._signer, 5)
    now, _ = await client.present()
    assert (await client.send([make(now)], ""))["ok"]


def as_if_killed(folder, copy):
    """The files as they are at this instant."""
    shutil.copytree(folder / "state", copy / "state", ignore=shutil.ignore_patterns("*.sock"))
    return copy


def alerts(folder):
    return open_run(folder / "state").rows('SELECT id, rule, "end" FROM alert ORDER BY start')


@pytest.mark.parametrize("down_s", [1, 3 * 86400])
@pytest.mark.parametrize("ending", ["stop", "kill", "power cut"])
def test_orders_alerts_caps_and_calibration_outlast_any_end(tmp_path, ending, down_s):
    plant = Plant(SITE)
    plant.psu_gain = 1.06

    async def before():
        plant.demand(0.6)
        async with one_process(tmp_path, SITE, plant) as run:
            await asyncio.sleep(305)
            # All of this comes after the last snapshot that time alone would bring.
            await order(run, Freeze)
            await order(run, lambda now: Curtail(now, 16_000, now, now + 9 * 86400, 5000))
            plant.demand(1.0)
            await asyncio.sleep(22)
            (held_w,) = plant.limits_w
            return held_w, tmp_path if ending == "stop" else as_if_killed(tmp_path, tmp_path / "k")

    held_w, folder = run_on_virtual_clock(before())
    for log in folder.glob("state/*-wal") if ending == "power cut" else ():
        log.write_bytes(log.read_bytes()[:-3000])
        log.with_name(log.name.replace("-wal", "-shm")).unlink(missing_ok=True)

    async def after():
        plant.demand(0.3)
        async with one_process(folder, SITE, plant) as run:
            await asyncio.sleep(50)
            frozen_w = {
                w for each in await messages(run, "commands", CapCommand) for w in each.cap_w
            }
            await order(run, Resume)
            await asyncio.sleep(100)
            plant.demand(1.0)
            await asyncio.sleep(60)
            return frozen_w, plant.power_w()[0]

    frozen_w, power_w = run_on_virtual_clock(after(), START_S + 330 + down_s)

    gains = open_run(folder / "state").table("calibration", start=START_S + 330 + down_s - 60)[
        "gain"
    ]
    ends = {each["rule"]: each["end"] for each in alerts(folder)}
    assert held_w < (16_000 - 8000) / 16
    assert frozen_w == {held_w}
    assert 15_000 < power_w <= 16_000
    assert gains.dropna().iloc[0] == pytest.approx(1 / 1.06, abs=0.01)
    assert [each["rule"] for each in alerts(folder)].count("frozen") == 1
    assert (ends["curtailment"], ends["frozen"] > START_S + down_s) == (None, True)


def test_devices_that_begin_to_cap_together_share_a_line_of_the_log(tmp_path, caplog):
    rows = "".join(
        f"- {{name: p{i}, level: pdu, parent: main, rating: 18kW}}\n"
        f"- {{name: r{i}, level: rack, parent: p{i}, psus: 4, gpus: 16, load: 8kW, hosts: h{i}}}\n"
        for i in range(6)
    )
    head = TEXT.partition("  - ")[0]
    plant = Plant(site := site_of(f"{head}- {{name: main, level: msb, rating: 1MW}}\n{rows}"))
    caplog.set_level("INFO")

    async def overload():
        plant.demand(1.0)
        async with one_process(tmp_path, site, plant):
            await asyncio.sleep(60)

    run_on_virtual_clock(overload())

    (line,) = (each for each in caplog.messages if each.startswith("capping"))
    assert line.startswith("capping p0, p1, p2 and 3 more: ")


def test_a_restart_in_calm_cuts_nothing_and_raises_no_alert(tmp_path):
    async def watch():
        (plant := Plant(SITE)).demand(0.6)
        async with one_process(tmp_path, SITE, plant, enforce=False) as run:
            await asyncio.sleep(45)
            caps_w = {w for each in await messages(run, "commands", CapCommand) for w in each.cap_w}
        return caps_w, run.conclude()

    for start_s in (START_S + 0.1, START_S + 47.6, START_S + 500.9):
        caps_w, summary = run_on_virtual_clock(watch(), start_s)
        assert (caps_w, summary["alerts"], summary["dimmer"]["episodes"]) == ({700}, [], 0), start_s
        assert summary["power"]["span_s"] <= 45


def test_a_stop_leaves_gpus_at_their_fallback_and_a_folder_that_reads_as_a_run(tmp_path):
    async def watch(plant):
        async with one_process(tmp_path, SITE, plant) as run:
            await asyncio.sleep(40)
            plant.demand(0.5)
            await asyncio.sleep(200)
            assert plant.limits_w == {700}
        return run.conclude()

    summary = run_on_virtual_clock(watch(plant := Plant(SITE)))

    files = {each.name for each in (tmp_path / "state").iterdir()}
    assert plant.limits_w == {577}
    assert files == {"run.db", "state.db", "summary.json", "report.html"}
    assert (summary["origin"], summary["shadow"], summary["dimmer"]["episodes"]) == (
        "live",
        False,
        1,
    )
    assert open_run(tmp_path / "state").summary == summary


def test_a_changed_site_keeps_its_orders_and_its_history(tmp_path):
    grown = site_of(
        TEXT + "  - {name: pdu2, level: pdu, rating: 30kW}\n"
        '  - {name: r2, level: rack, parent: pdu2, gpus: 8, psus: 2, load: 1kW, hosts: "gpu3"}\n'
    )

    async def watch(site):
        async with one_process(tmp_path, site, Plant(site)) as run:
            await asyncio.sleep(10)
            if site is SITE:
                await order(run, Freeze)
            await asyncio.sleep(30)
        return run.conclude()

    for start_s, site in enumerate((SITE, grown, SITE)):
        summary = run_on_virtual_clock(watch(site), START_S + 100 * start_s)
        assert [each["end"] for each in summary["alerts"] if each["rule"] == "frozen"] == [None]
        assert summary["power"]["all_reporting"]
        assert ("r2" in open_run(tmp_path / "state").devices().index) == (site is grown)
    assert open_run(tmp_path / "state").table("power", device="site")["tick"].min() < START_S + 5
    (board := DashboardState()).show(open_run(tmp_path / "state"))
    for view, name in product(VIEWS, ("", "r2", "pdu2")):
        assert board.answer(view, name, START_S + 130)["status"]["tick"] == START_S + 130


def test_a_full_disk_costs_no_cap_and_no_history(tmp_path, monkeypatch, caplog):
    def full(*_):
        raise RunError("database or disk is full")

    async def watch(plant):
        plant.demand(0.5)
        async with one_process(tmp_path, SITE, plant) as run:
            await asyncio.sleep(20)
            with monkeypatch.context() as patch:
                patch.setattr(Journal, "write", full)
                patch.setattr(History, "write", full)
                plant.demand(1.0)
                await asyncio.sleep(200)
                assert max(plant.limits_w) < FALLBACK_W
                assert run.site.metrics.troubles == {"disk": "database or disk is full"}
            await asyncio.sleep(20)
            assert run.site.metrics.troubles == {}

    run_on_virtual_clock(watch(Plant(SITE)))

    ticks = open_run(tmp_path / "state").table("power", device="site")["tick"].tolist()
    assert ticks == list(range(ticks[0], ticks[0] + len(ticks)))
    assert len(ticks) > 235
    assert caplog.text.count("a restart would lose") == 1


def test_a_site_that_is_never_heard_raises_a_critical_alert(tmp_path):
    async def watch():
        async with one_process(tmp_path, SITE) as run:
            await asyncio.sleep(60)
        return run.conclude()

    assert "critical" in {each["severity"] for each in run_on_virtual_clock(watch())["alerts"]}


async def briefly(folder):
    async with one_process(folder, SITE, Plant(SITE)) as run:
        await asyncio.sleep(15)
        return await messages(run, "commands", CapCommand)


def test_damaged_state_is_set_aside_and_control_starts(tmp_path, caplog):
    run_on_virtual_clock(briefly(tmp_path))
    (tmp_path / "state/state.db").write_bytes(b"not a database" * 500)

    assert run_on_virtual_clock(briefly(tmp_path), START_S + 100)
    assert "give any freeze or curtailment again" in caplog.text
    assert (tmp_path / "state/state.damaged").exists()


def test_damaged_history_is_set_aside_and_control_starts(tmp_path, caplog):
    run_on_virtual_clock(briefly(tmp_path))
    (tmp_path / "state/run.db").write_bytes(b"not a database" * 500)

    assert run_on_virtual_clock(briefly(tmp_path), START_S + 100)
    assert (tmp_path / "state/run.damaged").read_bytes().startswith(b"not a database")
    assert len(open_run(tmp_path / "state").table("power", device="site")) > 10


@pytest.mark.parametrize("name", ["state.db", "run.db"])
def test_the_files_of_a_newer_wattkeep_are_refused_and_left_alone(tmp_path, name):
    run_on_virtual_clock(briefly(tmp_path))
    with closing(sqlite3.connect(tmp_path / "state" / name)) as database:
        database.execute("PRAGMA user_version = 99")
    before = (tmp_path / "state" / name).read_bytes()

    with pytest.raises(InputError, match="upgrade wattkeep"):
        run_on_virtual_clock(briefly(tmp_path), START_S + 100)
    assert (tmp_path / "state" / name).read_bytes() == before


def test_damage_that_shows_only_in_a_write_is_set_aside_too(tmp_path):
    run_on_virtual_clock(briefly(tmp_path))
    with closing(sqlite3.connect(path := tmp_path / "state/run.db")) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'power'")
    with path.open("r+b") as file:
        file.seek(4096 * (page[0] - 1))
        file.write(b"\xff" * 4096)

    assert run_on_virtual_clock(briefly(tmp_path), START_S + 100)
    assert (tmp_path / "state/run.damaged").exists()
    assert len(open_run(tmp_path / "state").table("power", device="site")) > 10


def test_a_damaged_file_gives_way_before_the_history_does(tmp_path):
    run_on_virtual_clock(briefly(tmp_path))
    (tmp_path / "state/run.damaged").write_bytes(bytes(70_000_000))

    async def watch():
        async with one_process(tmp_path, SITE, Plant(SITE), run={"max_size": "64MB"}):
            await asyncio.sleep(65)

    run_on_virtual_clock(watch(), START_S + 1000)

    assert not (tmp_path / "state/run.damaged").exists()
    assert open_run(tmp_path / "state").table("power", device="site")["tick"].min() < START_S + 9


def test_a_folder_that_has_lost_its_state_goes_on_with_its_history(tmp_path):
    run_on_virtual_clock(briefly(tmp_path))
    (tmp_path / "state/state.db").unlink()

    assert run_on_virtual_clock(briefly(tmp_path), START_S + 100)
    assert open_run(tmp_path / "state").table("power", device="site")["tick"].min() < START_S + 9


def test_a_start_on_a_full_disk_has_its_orders_and_caps(tmp_path):
    async def before():
        async with one_process(tmp_path, SITE, Plant(SITE)) as run:
            await asyncio.sleep(10)
            await order(run, lambda now: Curtail(now, 15_000, now, now + 86400, 5000))

    async def after(plant):
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, usual[1]))
        try:
            async with one_process(tmp_path, SITE, plant) as run:
                await asyncio.sleep(60)
                seen = plant.power_w()[0], set(run.site.metrics.troubles)
                resource.setrlimit(resource.RLIMIT_FSIZE, usual)
                await asyncio.sleep(20)
                return *seen, set(run.site.metrics.troubles)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    run_on_virtual_clock(before())
    power_w, troubles, later = run_on_virtual_clock(after(Plant(SITE)), START_S + 100)

    assert 14_000 < power_w <= 15_000
    assert ("disk" in troubles, "disk" in later) == (True, False)


def test_state_from_a_clock_that_was_ahead_does_not_stop_control(tmp_path, caplog):
    run_on_virtual_clock(briefly(tmp_path), START_S + 3600)

    assert len(run_on_virtual_clock(briefly(tmp_path))) > 5
    assert "check the clock" in caplog.text


def test_a_clock_that_is_set_back_ends_the_run_with_gpus_safe(tmp_path):
    async def watch(plant):
        plant.demand(0.5)
        async with one_process(tmp_path, SITE, plant):
            await asyncio.sleep(20)
            true = time.time
            with patch("time.time", lambda: true() - 3600):
                await asyncio.sleep(10)

    with pytest.raises(RunError, match="clock was set back"):
        run_on_virtual_clock(watch(plant := Plant(SITE)))
    # 5.6 kW of GPUs, and the 3.86 kW up to the trigger ÷ 1.05, are 82.5% of their 11.2 kW.
    assert plant.limits_w == {int(0.825 * 700)}


def test_at_a_start_the_files_decide_whatever_was_reloaded(tmp_path):
    async def watch(plant, reloaded=None):
        async with one_process(tmp_path, SITE, plant) as run:
            await asyncio.sleep(10)
            if reloaded:
                setup = encode_setup(SiteConfig(reloaded, run.site.setup.settings))
                await order(run, lambda now: Reload(now + 5, setup))
            await asyncio.sleep(90)
            return plant.power_w()[0]

    larger = site_of(TEXT.replace("18kW", "30kW"))

    assert run_on_virtual_clock(watch(Plant(SITE), larger)) > 19_000
    assert run_on_virtual_clock(watch(Plant(SITE)), START_S + 200) < 18_000


async def test_a_reload_keeps_the_limit_of_the_command_line(tmp_path):
    limited = replace(SITE, limit_w=16_000)
    async with one_process(tmp_path, limited, Plant(SITE), limit_w=16_000) as run:
        client = LocalControlClient(run.site.folder, 20)
        now, before = await client.present()
        settings = before.settings.with_overrides(["dimmer.trigger=0.9"])
        await client.send([Reload(now + 5, encode_setup(SiteConfig(SITE, settings)))], "")
        _, after = await client.present()

    assert (after.site.limit_w, after.settings.dimmer.trigger) == (16_000, 0.9)
