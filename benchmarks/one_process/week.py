"""Memory and disk of `wattkeep run` over a simulated week, on a clock that jumps.

    python -m benchmarks.one_process.week [DAYS]

All its services run, with both databases and the page. A job starts every ten minutes. In each hour
the load passes a rating, and the PSUs are silent for a minute. History is kept for a day.
"""

import asyncio
import logging
import sys
import tempfile
import time
from pathlib import Path

from tests.support.halls import site_of
from tests.support.one_process import Meter, Plant, one_process
from tests.support.virtual_clock import run_on_virtual_clock
from wattkeep.model.errors import DeviceError
from wattkeep.store.live_folder import folder_bytes

SITE = """
version: 2
name: row
platform: h100
devices:
  - {name: pdu, level: pdu, rating: 26A, voltage: 415V, phases: 3}
  - {name: r1, level: rack, parent: pdu, gpus: 16, psus: 4, load: 8kW, lines: all,
     hosts: "gpu[1-2]"}
"""
STEP_S, ROW_S = 600, 6 * 3600


class FlakyMeter(Meter):
    async def poll(self):
        if self.name == "r1" and time.time() % 3600 < 60:
            raise DeviceError("it does not answer")
        return await super().poll()


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


async def week(folder, days):
    plant, jobs, rows = Plant(site := site_of(SITE), meter=FlakyMeter), folder / "jobs.csv", []
    jobs.write_text("job,hosts\nfirst,gpu1\n")
    keys = {
        "run": {"retention_s": "1d"},
        "gateway": {"jobs": {"file": "jobs.csv", "refresh_s": 60}},
    }
    print("| day | memory, MB | folder, MB |\n|---|---|---|")
    async with one_process(folder, site, plant, **keys) as run:
        for step in range(1, round(days * 86400 / STEP_S) + 1):
            jobs.write_text(
                f"job,hosts\njob-{step},gpu{step % 2 + 1}\njob-{step - 1},gpu{2 - step % 2}\n"
            )
            plant.demand(1.0 if step % 6 == 3 else 0.6)
            await asyncio.sleep(STEP_S)
            assert run.board.answer("overview")["status"]["age_s"] < 5
            if step * STEP_S % ROW_S == 0:
                rows.append((resident_mb(), folder_bytes(run.site.folder) / 1e6))
                print(
                    f"| {step * STEP_S / 86400:g} | {rows[-1][0]:.1f} | {rows[-1][1]:.1f} |",
                    flush=True,
                )
    summary = run.conclude()
    print(f"\n{summary['input']['ticks']:,} ticks, {summary['dimmer']['episodes']:,} episodes")
    if len(rows) > (second_day := 2 * 86400 // ROW_S):
        for name, column in zip(("memory", "folder"), zip(*rows, strict=True), strict=True):
            print(f"{name}: {column[-1] / column[second_day - 1]:.3f} of that after two days")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        run_on_virtual_clock(week(Path(scratch), float(sys.argv[1]) if sys.argv[1:] else 7))
