from tests.support import runs
from tests.support.runs import T0, power
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.settings import Settings
from wattkeep.store.recent import WINDOW_S, RecentRun


async def opened():
    recent = RecentRun(runs.small_site(), Settings(), Origin.LIVE, "small")
    await recent.start()
    return recent


async def test_what_is_old_goes_unless_it_still_stands():
    recent = await opened()
    recent.offer([power(0, 1), runs.alert(1, None), runs.alert(2, 5)])
    recent.offer([runs.cap(s, job, w) for job in "ab" for s, w in ((1, 900), (2, 800))])
    recent.offer([runs.cap(3, "b", None), runs.planes(1, 1, 1), runs.planes(2, 1, 0.5)])
    recent.offer([power(WINDOW_S + 10, 1)])
    recent.flush()

    def kept(table, column):
        return [
            (row["tick"] - T0, row[column]) for row in recent.run.rows(f"SELECT * FROM {table}")
        ]

    assert kept("power", "power_w") == [(WINDOW_S + 10, 1)]
    assert kept("alert", "end") == [(1, None)]
    assert kept("cap", "job") == [(2, "a")]
    assert kept("plane", "capacity") == [(2, 1), (2, 0.5)]
    await recent.close()
    assert not recent.run.path.exists()


async def test_it_stops_growing_although_nobody_reads_it_and_every_job_is_new():
    recent, sizes = await opened(), []
    for day in range(5):
        for s in range(day * 86_400, (day + 1) * 86_400, 15):
            job = f"job-{s:09}"
            recent.offer([runs.cap(s, job, 900), runs.cap(s + 1, job, None)])
            if s % 600 == 0:
                recent.offer([power(s, 1)])
        sizes.append((recent.run.path / "run.db").stat().st_size)
    await recent.close()

    assert sizes[-1] < 1.2 * sizes[1]
