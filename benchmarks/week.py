"""Memory over a simulated week of churn on `row`, in a closed loop.

python -m benchmarks.week [DAYS] [SEED]

One pipeline runs throughout. A scenario's jobs are fixed, so each half hour has a simulator of its
own, with new jobs, sensors and faults. Nothing of the simulator can therefore pile up.
"""

import resource
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.commands import Command
from wattkeep.model.messages.results import Alert
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.wire.snapshots import pack_snapshot
from wattkeep_generators.scenario import Scenario, ScenarioFile, load_scenario
from wattkeep_generators.simulator import DEFAULT_START, Simulator

DAY_S = 86_400
SHIFT_S = 1_800
# A grid profile adds a fifth to a tick's cost, so a reload turns it on for only a part of each day.
SMOOTHED_SHIFTS = 4
SMOOTHED = ("grid.profile=ieso", "grid.stage_ramps=false")
LINK_TROUBLES = (
    "link-down",
    "link-flap",
    "link-errors",
    "link-loss",
    "congestion",
    "switch-reboot",
    "host-reboot",
)


def span(rng: Generator, longest_s: int) -> dict[str, int]:
    at = int(rng.integers(200, SHIFT_S - longest_s - 200))
    return {"at": at, "until": at + int(rng.integers(longest_s // 3, longest_s))}


def jobs(rng: Generator, shift: int) -> Iterator[dict[str, object]]:
    """One job lasts a day, and the rest have new names. Together they overload the MSB."""
    day, steady = shift * SHIFT_S // DAY_S, {"step": 0.5, "communication": 0.02}
    yield {"name": f"pretrain-{day}", "share": 0.3, "priority": 100, "pretraining": True, **steady}
    swinging = {"step": rng.uniform(4, 20), "communication": 0.3} | span(rng, 450)
    yield {"name": f"swing-{shift:04}", "share": 0.25, "priority": 50, **swinging}
    yield {"name": f"finetune-{shift:04}", "share": 0.2, "priority": 50, **steady}
    for each in "ab":
        batch = {"name": f"batch-{shift:04}{each}", "share": 0.125, "priority": 10}
        yield {**batch, **steady, **span(rng, 900)}


def events(rng: Generator, shift: int) -> Iterator[dict[str, object]]:
    """A link fault in every shift, and each kind of other trouble eight times a day."""
    where = str(rng.choice(["port", "uplink"]))
    link = {"event": str(rng.choice(LINK_TROUBLES)), "where": where, "planned": rng.random() < 0.2}
    yield link | span(rng, 120)
    sensors = {"meters": 0.5, "psus": 0.3, "hosts": 0.3}
    others: list[dict[str, object]] = [
        {"event": "sensors-out", **sensors},
        {"event": "curtail", "to": 0.6},
        {"event": "sensors-frozen", **sensors},
        {"event": "freeze"},
        {"event": "psu-loss", "psus": 4},
        {"event": "controller-loss"},
    ]
    yield others[shift % len(others)] | span(rng, 240)


def churn(rng: Generator, shift: int) -> Scenario:
    planned = {"jobs": list(jobs(rng, shift)), "events": list(events(rng, shift))}
    file = ScenarioFile.model_validate({"name": "week", "duration": SHIFT_S} | planned)
    return replace(load_scenario("steady"), duration=SHIFT_S, jobs=file.jobs, events=file.events)


def run_shift(pipeline: Pipeline, simulator: Simulator) -> Iterator[Alert]:
    """The alerts that fire."""
    for each in simulator:
        for output in pipeline.step(each.tick, each.frames, each.orders):
            if isinstance(output, Command):
                simulator.obey(output)
            elif isinstance(output, Alert) and output.tick == output.start:
                yield output


def state_kb(pipeline: Pipeline, setup: SiteConfig) -> list[float]:
    """Of the domain, fabric and site stages, packed and not compressed."""
    stages = pipeline._domains, pipeline._networks[0], pipeline._site
    empty = len(pack_snapshot(setup, None))
    return [(len(pack_snapshot(setup, stage.snapshot())) - empty) / 1e3 for stage in stages]


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def main(days: int = 7, seed: int = 0) -> None:
    setup = SiteConfig(load_site("row"), Settings())
    pipeline, rng = Pipeline(setup.site, setup.settings), np.random.default_rng(seed)
    fired: Counter[str] = Counter()
    peaks, trips, shifts = [], 0, DAY_S // SHIFT_S
    print("| day | resident MB | domain kB | fabric kB | site kB | all stages kB | alerts |")
    print("|---|---|---|---|---|---|---|")
    for day in range(days):
        samples, before = [], fired.total()
        for shift in range(day * shifts, (day + 1) * shifts):
            start, own_seed = DEFAULT_START + shift * SHIFT_S, int(rng.integers(2**32))
            if shift % shifts in (0, SMOOTHED_SHIFTS):
                overrides = () if shift % shifts else SMOOTHED
                pipeline.reload(start, setup.site, setup.settings.with_overrides(overrides))
            simulator = Simulator(setup.site, churn(rng, shift), setup.settings, own_seed, start)
            fired.update(alert.rule for alert in run_shift(pipeline, simulator))
            trips += int(simulator.score()["breaker_trips"] or 0)
            stages_kb = state_kb(pipeline, setup)
            samples.append([resident_mb(), *stages_kb, sum(stages_kb)])
        peaks.append(np.max(samples, axis=0))
        cells = " | ".join(f"{each:.1f}" for each in peaks[-1])
        print(f"| {day + 1} | {cells} | {fired.total() - before} |", flush=True)
    if days > 2:
        resident, *_, state = peaks[-1] / peaks[1]
        print(f"\nday {days} ÷ day 2: resident memory {resident:.3f}, state {state:.3f}")
    print(f"alerts: {', '.join(f'{count} {rule}' for rule, count in fired.most_common())}")
    print(f"breaker trips: {trips}; processor time: {time.process_time() / 60:.0f} min")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
