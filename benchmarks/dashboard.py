"""What the live page costs on a large site: each view's time and size, and the record's growth.

python benchmarks/dashboard.py [SCENARIO] [SITE] [MINUTES]
"""

import asyncio
import gzip
import resource
import statistics
import sys
import time
from collections import defaultdict

import msgspec

from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.embedded.loop import run_embedded
from wattkeep_cli.choices import choose_trial
from wattkeep_cli.watched_run import ShownRun
from wattkeep_sinks.views.dashboard.state import DashboardState
from wattkeep_sinks.views.dashboard.views import VIEWS

ASK_EVERY_S = 150


def main(scenario: str = "surge", site: str = "150mw", minutes: str = "30") -> None:
    trial = choose_trial(load_deployment(None), scenario, site, f"{minutes}m", 0, None)
    simulator, board, tree = trial.simulator(), DashboardState(), trial.site.tree
    shown = ShownRun(board, SiteConfig(trial.site, trial.settings), Origin.SIMULATED, scenario)
    costs = defaultdict(list)

    def ask(_tick: int) -> None:
        if simulator.elapsed_s % ASK_EVERY_S:
            return
        job = board.answer("jobs")["view"]["listings"][0].rows[0][0].name
        asked = [(view, job if view == "job" else "") for view in VIEWS]
        for view, name in (*asked, ("tree", tree.names[tree.racks[0]])):
            # As after a new tick, nothing is kept from the answer before.
            board.show(None)
            board.show(shown)
            began = time.process_time()
            body = msgspec.json.encode(board.answer(view, name))
            sizes = len(body), len(gzip.compress(body))
            label = "rack" if view == "tree" and name else view
            costs[label].append((time.process_time() - began, *sizes))
        record_mb = (shown.run.path / "run.db").stat().st_size / 1e6
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(
            f"{simulator.elapsed_s / 60:5.1f} min: record {record_mb:.1f} MB, RSS {peak_mb:.0f} MB"
        )

    pipeline = Pipeline(trial.site, trial.settings)
    asyncio.run(run_embedded(pipeline, simulator, [shown], on_tick=ask))
    print("view       median ms  longest ms  largest kB  compressed kB")
    for view, rows in costs.items():
        times_s, plain, packed = zip(*rows, strict=True)
        timing = f"{1e3 * statistics.median(times_s):9.0f}  {1e3 * max(times_s):10.0f}"
        print(f"{view:<10} {timing}  {max(plain) / 1e3:10.1f}  {max(packed) / 1e3:13.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
