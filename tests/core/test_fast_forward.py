"""A trace that is replayed in blocks gives the results of one that is stepped tick by tick."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.outside import ROOT
from wattkeep import Pipeline, Settings, load_site, read_trace
from wattkeep.ingest.formats.zones import find_zone
from wattkeep.ingest.inventory.jobs import read_job_file
from wattkeep.model.messages.results import Table
from wattkeep.model.messages.tables import SCHEMAS, rows

T0 = 1_773_478_800
LAB = load_site(ROOT / "docs/examples/site.yaml")


def tables(outputs):
    """By table and key, as a store would keep them."""
    found = defaultdict(list)
    for result in (each for each in outputs if isinstance(each, Table)):
        found[SCHEMAS[type(result)]] += rows(result)
    return {
        schema.name: pd.DataFrame(cells, columns=[each.name for each in schema.columns])
        .drop_duplicates(list(schema.key), keep="last")
        .set_index(list(schema.key))
        .sort_index()
        for schema, cells in found.items()
    }


def in_spans_of(blocks, ticks):
    """The tick-by-tick rows of power, summed up over the spans that the blocks' rows have."""
    starts = pd.Series(blocks.index.get_level_values("tick"), blocks.index)
    ticks = ticks.assign(start=starts.reindex(ticks.index).ffill().astype(int))
    how = {"span_s": "sum", "level": "first", "power_w": "mean", "peak_7s_w": "max"}
    how |= {"limit_w": "min", "coverage": "mean", "covered_s": "sum"}
    return ticks.groupby(["device", "start"]).agg(how).rename_axis(["device", "tick"])


def compare(path, **options):
    """Returns the share of the ticks that was stepped, and the results."""
    with read_trace(path, **options) as trace:
        slow, fast = (Pipeline(trace.site, trace.settings) for _ in range(2))
        stepped = [each for tick, frames in trace.frames() for each in slow.step(tick, frames)]
        parts = [part for block in trace.blocks() for part in fast.step_block(block)]
        assert sum(count for count, _ in parts) == trace.ticks
        expected = tables([*stepped, *slow.finish()])
        found = tables([*(each for _, outputs in parts for each in outputs), *fast.finish()])
    assert found.keys() == expected.keys()
    expected["power"] = in_spans_of(found["power"], expected["power"])
    for name, table in expected.items():
        # An alert's start and end are the same, but its end may be sent a little later.
        table, own = (x.drop(columns=["tick"] * (name == "alert")) for x in (table, found[name]))
        table, own = (x.fillna(np.nan).infer_objects() for x in (table, own))
        pd.testing.assert_frame_equal(own, table, check_dtype=False, rtol=1e-4, atol=1e-2, obj=name)
    return len(parts) / trace.ticks, found


def write(path, readings):
    lines = (f"{T0 + at_s:.3f},{device},{watts}\n" for at_s, device, watts in readings)
    path.write_text("time,device,watts\n" + "".join(lines))
    return path


@st.composite
def traces(draw):
    """Devices that are read together or apart, and that now and then give no value or no row."""
    interval_s = draw(st.sampled_from([0.25, 1, 5, 15, 30, 90]))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    count, readings = int(draw(st.integers(200, 500)) / interval_s) + 8, []
    spread_s = draw(st.sampled_from([0, 0.9, interval_s]))
    for device in range(draw(st.integers(1, 3))):
        offset_s = random.uniform(0, spread_s)
        levels = random.choice([300, 500, 700], count).repeat(draw(st.integers(1, 60)))
        lost = range(first := draw(st.integers(3, count)), first + draw(st.integers(0, count // 3)))
        blank = draw(st.booleans())
        for i, watts in enumerate(levels[:count] + random.normal(0, 5, count)):
            if i not in lost or blank:
                cell = "" if i in lost else f"{watts:.1f}"
                readings.append((i * interval_s + offset_s, f"n{device}", cell))
    return sorted(readings), (device + 1) * draw(st.sampled_from([np.inf, 450, 650, 800]))


@given(traces())
@settings(max_examples=settings().max_examples // 2)
def test_any_bare_trace_gives_the_same_results(tmp_path, trace):
    readings, limit_w = trace
    compare(write(tmp_path / "t.csv", readings), limit_w=limit_w)


def test_a_swing_is_found_alike_in_blocks_of_dense_data(tmp_path):
    at_s = np.arange(900)
    watts = 600 + 80 * np.sin(2 * np.pi * at_s / 12) * ((at_s > 200) & (at_s < 600))
    readings = [
        (t, f"n{n}", f"{w + n:.1f}") for t, w in zip(at_s, watts, strict=True) for n in (0, 1)
    ]

    stepped, found = compare(write(tmp_path / "t.csv", readings))

    assert found["oscillation"]["frequency_hz"].tolist() == [pytest.approx(1 / 12, rel=0.02)]
    assert found["alert"]["end"].notna().tolist() == [True]
    assert stepped < 0.05


def test_slow_data_under_a_cap_is_stepped_only_around_its_readings(tmp_path):
    readings = [
        (600 * i, "meter", watts) for i, watts in enumerate([800, 1200, 1300, 700, 990, 500])
    ]

    stepped, found = compare(write(tmp_path / "t.csv", readings), limit_w=1000)

    assert len(found["dimmer"]) == 2
    assert "overload" in set(found["alert"]["rule"])
    assert stepped < 0.06


@pytest.mark.parametrize("limit_w", [np.inf, 100e3])
def test_a_site_with_psus_meters_gpus_and_jobs_gives_the_same_results(tmp_path, limit_w):
    random, lines = np.random.default_rng(0), []
    # Under caps, each change is stepped through until it has left Dimmer's memory of two minutes.
    for at_s in range(0, 2400, 400):
        gpu_w, stamp = random.uniform(300, 690), (T0 + at_s) * 10**9
        rack_w = 32 * gpu_w + LAB.tree.load_w[LAB.tree.index["r1"]]
        for host in LAB.hosts:
            fields = f"power_draw={gpu_w:.1f},power_limit=700"
            lines += [f"nvidia_smi,host={host},index={i} {fields} {stamp}" for i in range(8)]
        for rack in ("r1", "r2", "r3", "r4"):
            psus = LAB.tree.psus[LAB.tree.index[rack]]
            each = f"input_power_w={rack_w / psus * 1.04:.1f} {stamp}"
            lines += [f"psu,rack={rack},psu={i + 1} {each}" for i in range(psus)]
        for meter, watts in (
            ("panel-a", 2 * rack_w),
            ("panel-b", 2 * rack_w),
            ("main", 4 * rack_w + 5e3),
        ):
            lines.append(f"meter,device={meter} power_w={watts:.1f} {stamp}")
    (path := tmp_path / "t.lp").write_text("\n".join(lines) + "\n")
    (listed := tmp_path / "jobs.csv").write_text(
        f"job,hosts,start,end\ntrain,gpu[01-08],{T0 + 130},{T0 + 610}\n"
    )

    jobs = read_job_file(listed, find_zone(None))
    stepped, found = compare(path, site=replace(LAB, limit_w=limit_w), jobs=jobs)

    assert {"calibration", "job_total", "p70"} <= found.keys()
    assert stepped < 0.5


def test_a_long_trace_keeps_the_p70_of_each_spans_highest_minute(tmp_path):
    watts = np.random.default_rng(0).uniform(300, 700, (120, 2)).round(1)
    readings = [(30 * i, f"n{n}", watts[i, n]) for i in range(120) for n in (0, 1)]
    longer = Settings().with_overrides(["results.p70_s=15m"])

    _, found = compare(write(tmp_path / "t.csv", readings), settings=longer)

    # Of two readings that each fill half a minute, P70 is the higher. The last is held for 1 ms.
    totals_w = watts.reshape(60, 2, 2).max(axis=1).sum(axis=1)[:45].reshape(3, 15)
    kept = found["p70"].groupby("tick")["p70_w"].sum()[:3]
    assert kept.index.tolist() == (T0 + 900 * np.arange(3) + 60 * totals_w.argmax(axis=1)).tolist()
    assert kept.tolist() == pytest.approx(totals_w.max(axis=1))
