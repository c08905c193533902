"""Results and run folders made by hand, for tests of what stores and shows them."""

import asyncio
import math
import sqlite3
from contextlib import closing

import numpy as np

from wattkeep.model.fabric.network import loose_ports
from wattkeep.model.messages.conditions import Severity
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.reports import Cause
from wattkeep.model.messages.results import (
    Alert,
    Bands,
    CapChange,
    DimmerEpisode,
    FloorChange,
    JobPower,
    JobRacks,
    LinkFault,
    Oscillation,
    PlaneCapacity,
    PowerRows,
    RackCapacity,
    RackMinutes,
    Repairs,
    Samples,
    Spectrum,
)
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.site import SITE, Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.schema.settings import Settings
from wattkeep.store.reading import open_run
from wattkeep.store.writing import RunWriter, save_summary
from wattkeep_sinks.summary.sink import SummarySink

T0 = 1_800_000_000  # 2027-01-15T08:00:00Z


def f32(*values):
    return np.array(values, np.float32)


def i32(*values):
    return np.array(values, np.int32)


def ports_site():
    """Link counters alone: no power tree."""
    return Site("ports", build_tree([]), networks=(loose_ports("net", {"leaf": ["e0", "e1"]}),))


def small_site(rack="rack-1"):
    """One rack on panel A, and one on both panels."""
    devices = [
        Device("msb", Level.MSB, rating_w=1000),
        Device("rpp-a", Level.RPP, ("msb",), rating_w=600),
        Device("rpp-b", Level.RPP, ("msb",), rating_w=600),
        Device(rack, Level.RACK, ("rpp-a",), gpus=4),
        Device("rack-2", Level.RACK, ("rpp-a", "rpp-b"), gpus=2),
    ]
    return Site("small", build_tree(devices))


def power(second, watts, device=SITE, level="site", limit_w=math.inf, coverage=1, covered_s=1):
    figures = map(f32, (watts, watts, limit_w, coverage, covered_s))
    return PowerRows(T0 + second, 1, (device,), (level,), *figures)


def minute(second, **p70_w):
    watts = f32(*p70_w.values())
    seconds = np.full(len(watts), 60, np.int32)
    return RackMinutes(T0 + second, tuple(p70_w), watts, watts, watts, watts, seconds)


def job_power(second, job, draw_w, cap_w=1200):
    gpus, throttle = np.array([4], np.int32), np.zeros(1, np.uint8)
    return JobPower(T0 + second, 10, (job,), gpus, f32(draw_w), f32(cap_w), f32(cap_w), throttle)


def cap(second, job, cap_w):
    return CapChange(T0 + second, job, 0, 4, cap_w, None, 1200, Cause.OVERLOAD, "msb", 990, 1000, 1)


def episode(start, end, device="msb"):
    return DimmerEpisode(
        T0 + (end or start), device, T0 + start, end and T0 + end, Cause.OVERLOAD, 990, 1000
    )


def oscillation(start, end, subject=SITE, job=None, ongoing=False, share=None, amplitude_w=50.0):
    when = T0 + start, T0 + end, ongoing
    figures = 0.1, amplitude_w, 900.0, Severity.WARNING, 0.5, 1.0
    return Oscillation(T0 + end, f"{subject}-{start}", subject, *when, *figures, job, share)


def spectrum(second, span_s=20):
    return Spectrum(T0 + second, SITE, span_s, f32(0.05, 0.1, 0.2), f32(2, 50, second))


def bands(second, edges_hz, rms_w, visible_hz=0.5):
    edges = f32(*edges_hz)
    return Bands(T0 + second, edges[:-1], edges[1:], f32(*rms_w), visible_hz, 1.0)


def samples(second, *watts):
    return Samples(T0 + second, np.arange(len(watts), dtype=np.int32), f32(*watts), len(watts) / 2)


def floor(second, job, floor_w, cause="swing"):
    swing = (14_000_000, 10_000_000) if cause == "swing" else (None, None)
    return FloorChange(T0 + second, job, 4, floor_w, cause, *swing)


def link_fault(start, end, link="nic0/plane0", kind="down", action="rerouted", **counts):
    when = T0 + start, end and T0 + end
    return LinkFault(T0 + (end or start), "net", link, kind, action, *when, **counts)


def planes(second, *capacity, network="net"):
    return PlaneCapacity(T0 + second, network, i32(*range(len(capacity))), f32(*capacity))


def rack_capacity(second, by_rack):
    return RackCapacity(T0 + second, tuple(by_rack), f32(*by_rack.values()))


def job_racks(second, job_by_rack):
    gpus = i32(*[4] * len(job_by_rack))
    return JobRacks(T0 + second, tuple(job_by_rack), tuple(job_by_rack.values()), gpus)


def repairs(second, flaps_by_link, network="net"):
    flaps = i32(*flaps_by_link.values())
    ranks = i32(*range(1, len(flaps) + 1))
    return Repairs(T0 + second, network, ranks, tuple(flaps_by_link), flaps, flaps, 5 * flaps)


def alert(start, end, subject="msb", severity=Severity.WARNING):
    words = f"{subject}-{start}", "overload", subject, severity, f"{subject} is over"
    return Alert(T0 + (end or start), *words, T0 + start, end and T0 + end)


def summarise(results, **known):
    tally = SummarySink(small_site())
    tally.offer(results)
    frame = {
        "title": "made",
        "origin": "simulated",
        "run": "runs/made",
        "interrupted": False,
        "site": {"name": "small", "gpus": 6, "networks": 0, "has_limits": True},
    }
    return frame | tally.figures() | known


def links_only_run(folder, results, **known):
    make_run(folder, results, ports_site())
    save_summary(folder, summarise(results, **LINKS_ONLY, **known))
    return open_run(folder)


def make_run(folder, results, site=None, title="made", **known):
    async def write():
        writer = RunWriter(folder, site or small_site(), Settings(), Origin.SIMULATED, title)
        await writer.start()
        for result in results:
            writer.offer([result])
        await writer.close()

    asyncio.run(write())
    save_summary(folder, summarise(results, title=title, **known))
    return open_run(folder)


LINKS_ONLY = {
    "origin": "replayed",
    "site": {"name": "ports", "gpus": 0, "networks": 1, "has_power": False, "has_limits": False},
}


def before_rerouting(run):
    """The same run as a wattkeep that knew only of NIC ports would have stored it."""
    with closing(sqlite3.connect(run.path / "run.db")) as database:
        for table in ("reroute", "repair", "rack_capacity", "job_rack"):
            database.execute(f"DROP TABLE {table}")
        for column in ("links", "flaps"):
            database.execute(f"ALTER TABLE link_fault DROP COLUMN {column}")
    summary = run.summary
    del summary["repairs"]
    for each in summary["link_faults"]:
        del each["links"], each["flaps"]
    save_summary(run.path, summary)
    return open_run(run.path)


def before_grid_control(run):
    """The same run as a wattkeep with no bands, samples or floors would have stored it."""
    with closing(sqlite3.connect(run.path / "run.db")) as database:
        database.executescript("DROP TABLE band; DROP TABLE sample; DROP TABLE floor")
    summary = run.summary
    del summary["bands"], summary["smoother"]
    for each in summary["oscillations"]:
        del each["job_share"]
    save_summary(run.path, summary)
    return open_run(run.path)
