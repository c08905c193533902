import asyncio
import re
from contextlib import nullcontext
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.docs.manual import text_of
from tests.servers.programs import HOST, free_ports
from tests.support import runs
from tests.support.messages import TICK, alert, any_of, windows
from wattkeep.model.errors import RunError
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.reports import Cause
from wattkeep.model.messages.results import CapChange, Reroute, Result, Spectrum
from wattkeep.schema.deployment.file import InfluxConfig
from wattkeep_sinks.influx.lines import MEASUREMENTS, LineWriter
from wattkeep_sinks.influx.sink import InfluxSink
from wattkeep_sinks.outbox import RetryPolicy

QUICK = RetryPolicy(first_retry_s=0.01, close_s=20)
TAKEN = (204, {}, b"")


async def deliver(url, results, bucket="b", retries=QUICK, **options):
    lines = LineWriter("hall", Origin.SIMULATED, "run 1")
    sink = InfluxSink(InfluxConfig(url=url, bucket=bucket), "s3cret", lines, retries, **options)
    await sink.start()
    sink.offer(results)
    await sink.close()
    return sink


def cap(job):
    return CapChange(TICK, job, 0, 8, 700, None, 1200, Cause.OVERLOAD, "rpp", 5, 4, 1)


def test_a_row_becomes_the_line_that_the_protocol_describes():
    (line,) = LineWriter("my hall", Origin.LIVE, "r").lines(windows(["a,b"], power_w=[np.nan]))
    assert line == (
        r"power,origin=live,run=r,schema=1,site=my\ hall,device=a\,b,level=rack "
        "span_s=1i,limit_w=1.0,coverage=1.0,covered_s=1.0 1800000000000000000"
    )


def test_the_manual_lists_every_measurement_as_it_is_written():
    page = text_of("reference/stored-formats.md#influxdb")
    for each in MEASUREMENTS.values():
        tags = ", ".join(f"`{name}`" for name, _ in each.tags)
        fields = ", ".join(f"`{name}` {kind.__name__[0]}" for name, _, kind in each.fields)
        assert f"| `{each.name}` | {tags or '–'} | {fields} |" in page


@pytest.mark.servers
@settings(max_examples=10)
@given(results=st.tuples(*(any_of(kind, 2) for kind in get_args(Result))))
def test_the_real_server_takes_every_kind_of_result_with_any_text(influx, results):
    # The server makes a file for each week that it is given.
    times = {"tick": TICK, "start": TICK, "decided": TICK}
    recent = [
        replace(each, **{name: at for name, at in times.items() if hasattr(each, name)})
        for each in results
    ]
    sink = asyncio.run(deliver(influx.url, recent, influx.bucket))
    assert (sink.rejected, sink.dropped) == (0, 0)
    assert len(influx.query("SHOW MEASUREMENTS")) == len(get_args(Result))


@pytest.mark.servers
async def test_names_stay_text(influx):
    names = ["a,b c=d", 'say "hi"', "é=1i 5", "x\ninjected v=1", "end\\"]
    await deliver(influx.url, [windows(names), *map(cap, names)], influx.bucket)
    devices = {row["device"] for row in influx.query("SELECT * FROM power")}
    jobs = {row["job"] for row in influx.query("SELECT * FROM cap")}
    assert devices == {*names[:3], "x\ufffdinjected v=1", "end\u29f5"}
    assert jobs == {*names[:3], "x\ufffdinjected v=1", "end\\"}


@pytest.mark.servers
async def test_many_jobs_share_one_series_and_a_repeat_adds_nothing(influx):
    caps = [cap(f"job-{i}") for i in range(200)]
    bins = np.array([0.1, 0.2, 0.3], np.float32)
    await deliver(influx.url, [*caps, *caps, Spectrum(TICK, "site", 60, bins, bins)], influx.bucket)
    stored = influx.query("SELECT * FROM cap")
    assert sorted(row["job"] for row in stored) == sorted(each.job for each in caps)
    assert {row["time"] // 10**9 for row in stored} == {TICK}
    assert len(influx.query("SHOW SERIES")) == 2
    assert len(influx.query("SELECT * FROM spectrum")) == 3


@pytest.mark.servers
async def test_samples_stand_at_their_own_times_in_one_series(influx):
    ticks = [runs.samples(second, *range(120 * second, 120 * second + 120)) for second in (0, 1)]
    await deliver(influx.url, [*ticks, *ticks], influx.bucket)
    stored = influx.query("SELECT * FROM sample")
    assert [row["power_w"] for row in stored] == list(range(240))
    offsets_s = [(row["time"] - runs.T0 * 10**9) / 1e9 for row in stored]
    assert offsets_s == pytest.approx(np.arange(240) / 120, abs=2e-9)
    assert len(influx.query("SHOW SERIES")) == 1


@pytest.mark.servers
async def test_the_bands_and_floors_of_one_tick_all_survive_in_one_series_each(influx):
    results = [runs.bands(0, (0.01, 0.15, 0.5, 1), (30, 20, np.nan))]
    results += [runs.floor(0, f"job-{i}", 600 + i) for i in range(50)]
    await deliver(influx.url, results * 2, influx.bucket)
    bands = sorted(influx.query("SELECT * FROM band"), key=lambda row: row["low_hz"])
    assert [row["rms_w"] for row in bands] == [30, 20, None]
    floors_w = {row["job"]: row["floor_w"] for row in influx.query("SELECT * FROM floor")}
    assert floors_w == {f"job-{i}": 600 + i for i in range(50)}
    assert len(influx.query("SHOW SERIES")) == 2


@pytest.mark.servers
async def test_links_and_jobs_open_no_series_of_their_own(influx):
    names = tuple(f"name-{i}" for i in range(30))
    numbers = runs.i32(*range(30))
    results = [
        *(runs.link_fault(1, None, name, links=2, flaps=3) for name in names),
        *(runs.job_racks(0, {"rack-1": name}) for name in names),
        Reroute(TICK, "net", names, numbers, np.ones(30, np.uint8)),
        runs.repairs(60, dict.fromkeys(names, 1)),
    ]
    await deliver(influx.url, results * 2, influx.bucket)
    for measurement in ("link_fault", "job_rack", "reroute", "repair"):
        assert len(influx.query(f"SELECT * FROM {measurement}")) == 30
    assert len(influx.query("SHOW SERIES")) == 4


@pytest.mark.servers
async def test_the_end_of_an_alert_updates_its_point(influx):
    await deliver(influx.url, [alert(), alert(tick=TICK + 30, end=TICK + 20)], influx.bucket)
    (row,) = influx.query("SELECT * FROM alert")
    assert (row["start"], row["end"], row["run"]) == (TICK, TICK + 20, "run 1")


@pytest.mark.servers
async def test_a_missing_bucket_is_reported_at_the_start(influx):
    with pytest.raises(RunError, match='bucket "absent": no such bucket'):
        await deliver(influx.url, [], "absent")


async def test_a_refused_token_is_reported_without_the_token(receiver):
    receiver.replies = [(401, {}, b'{"message": "unauthorized"}')]
    with pytest.raises(RunError, match="token was refused") as caught:
        await deliver(receiver.url, [])
    assert receiver.posts[0].headers["authorization"] == "Token s3cret"
    assert "s3cret" not in str(caught.value)


async def test_a_busy_server_gets_the_same_batch_again(receiver):
    receiver.replies = [TAKEN, (429, {"Retry-After": "0"}, b""), (503, {}, b"\xff down")]
    sink = await deliver(receiver.url, [windows("ab")])
    assert [post.status for post in receiver.posts] == [204, 429, 503, 204]
    assert len({post.body for post in receiver.posts[1:]}) == 1
    assert "precision=ns" in receiver.posts[-1].path
    assert (sink.rejected, sink.dropped) == (0, 0)


async def test_a_batch_that_is_too_large_is_split(receiver):
    receiver.answer = lambda body: (413, {}, b"") if body.count(b"\n") >= 2 else TAKEN
    await deliver(receiver.url, [windows("abcdefg")])
    taken = b"\n".join(post.body for post in receiver.posts[1:] if post.status == 204)
    assert taken == receiver.posts[1].body


async def test_points_that_the_server_counts_as_dropped_are_not_sent_again(receiver):
    receiver.replies = [TAKEN, (400, {}, b'{"error": "partial write: conflict dropped=1"}')]
    sink = await deliver(receiver.url, [windows("abc")])
    assert (sink.rejected, len(receiver.posts)) == (1, 2)


@pytest.mark.parametrize("status", [400, 422])
async def test_a_bad_line_that_refuses_its_batch_costs_no_other(receiver, status):
    receiver.answer = lambda body: (status, {}, b"no") if b"device=e," in body else TAKEN
    sink = await deliver(receiver.url, [windows("abcdefg")])
    taken = b"".join(post.body for post in receiver.posts if post.status == 204)
    assert (sink.rejected, b"".join(re.findall(rb"device=(.),", taken))) == (1, b"abcdfg")


@pytest.mark.parametrize("bucket", ["there", "misspelt"])
async def test_version_3_is_asked_for_its_databases_since_a_write_would_make_one(receiver, bucket):
    receiver.pages = {
        "/ping": (200, {"X-Influxdb-Version": "3.10.0"}, b""),
        "/api/v3/configure/database": (200, {}, b'[{"iox::database": "there"}]'),
    }
    with nullcontext() if bucket == "there" else pytest.raises(RunError, match="no such bucket"):
        await deliver(receiver.url, [], bucket)
    assert receiver.posts == []


async def test_a_full_queue_drops_the_oldest_and_counts_them(receiver):
    sink = await deliver(receiver.url, [windows("abcde")], capacity_lines=2)
    assert sink.dropped == 3
    assert [line.split(b",")[5] for line in receiver.posts[1].body.splitlines()] == [
        b"device=d",
        b"device=e",
    ]


async def test_a_server_that_stays_down_does_not_hold_up_the_end(caplog):
    url = f"http://{HOST}:{free_ports(1)[0]}"
    sink = await deliver(url, [windows("abc")], retries=RetryPolicy(close_s=0.05))
    assert sink.dropped == 3
    assert "3 points were dropped" in caplog.text
