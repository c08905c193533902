"""Three jobs that swing at different frequencies in the simulator, and whom their episodes name."""

import dataclasses
from dataclasses import dataclass
from functools import cache

import numpy as np

from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.results import Oscillation
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.scenario import JobPlan, PlantRanges, load_scenario

APART = 1.15
"""The least ratio between two jobs' frequencies."""
MATCH = 0.05
_site = cache(load_site)


@dataclass(frozen=True)
class Outcome:
    frequency_hz: dict[str, float]
    episodes: list[Oscillation]
    """As finished, of the site and of each MSB."""

    def owner(self, episode):
        """The job that runs at the episode's frequency, if one does."""
        near = (
            j for j, hz in self.frequency_hz.items() if abs(episode.frequency_hz / hz - 1) < MATCH
        )
        return next(near, None)

    @property
    def wrong(self):
        return [e for e in self.episodes if e.job is None or e.job != self.owner(e)]

    @property
    def missed(self):
        found = {self.owner(each) for each in self.episodes if each.subject == "site"}
        return sorted(self.frequency_hz.keys() - found)


def trial(seed, msb_hz=1, site="hall"):
    """Ordinary meters get frequencies that they can see, and fast ones 0.2 to 3 Hz."""
    rng = np.random.default_rng([seed, msb_hz])
    poll_s = int(rng.integers(1, 4))
    band_hz = (0.2, 3.0) if msb_hz > 1 else (0.03, 0.4 / poll_s)
    while True:
        frequency_hz = np.exp(rng.uniform(*np.log(band_hz), 3))
        if np.diff(np.log(np.sort(frequency_hz))).min() >= np.log(APART):
            break
    jobs = tuple(
        JobPlan(
            name=name,
            share=rng.uniform(0.25, 0.33),
            demand=0.75,
            step=1 / float(hz),
            communication=rng.uniform(0.15, 0.4),
            swing=rng.uniform(0.25, 0.45),
        )
        for name, hz in zip("abc", frequency_hz, strict=True)
    )
    scenario = dataclasses.replace(
        load_scenario("oscillation"),
        duration=120 if msb_hz > 1 else 420,
        plant=PlantRanges(polling=(poll_s, poll_s), msb_hz=msb_hz),
        jobs=jobs,
        events=(),
    )
    # The smoother would remove the swings that are to be traced.
    return Trial(_site(site), scenario, Settings().with_overrides(["smoother.enabled=false"]), seed)


def outcome(trial):
    """The loop of `run_trial`, but to the pipeline's finish, which closes the episodes."""
    simulator, pipeline = trial.simulator(), Pipeline(trial.site, trial.settings)
    results = []
    for given in simulator:
        for output in pipeline.step(given.tick, given.frames, given.orders):
            if isinstance(output, CapCommand):
                simulator.obey(output)
            elif isinstance(output, Oscillation):
                results.append(output)
    results += pipeline.finish()
    episodes = [each for each in results if isinstance(each, Oscillation) and not each.ongoing]
    return Outcome({job.name: 1 / job.step for job in trial.scenario.jobs}, episodes)


def summary(outcomes):
    """A seed is right if it has episodes, and every one of them names the right job."""
    right = sum(bool(each.episodes) and not each.wrong for each in outcomes)
    at_site = sum(
        len(each.missed) < 3 and all(episode.subject != "site" for episode in each.wrong)
        for each in outcomes
    )
    wrong = [(episode.job, each.owner(episode)) for each in outcomes for episode in each.wrong]
    stray = sum(owner is None for _, owner in wrong)
    unnamed = sum(job is None and owner is not None for job, owner in wrong)
    return (
        f"{right} of {len(outcomes)} seeds right, and {at_site} by the site's episodes alone. "
        f"Of {sum(len(each.episodes) for each in outcomes)} episodes, {unnamed} name no job, "
        f"{stray} match no job's frequency and {len(wrong) - stray - unnamed} name another job. "
        f"{sum(len(each.missed) for each in outcomes)} of {3 * len(outcomes)} jobs have no episode "
        "of the site."
    )
