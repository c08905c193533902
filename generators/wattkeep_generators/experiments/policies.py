"""The control policies that a simulation can run under, Dimmer and its baselines."""

import dataclasses
import math
from dataclasses import dataclass

from wattkeep.model.errors import InputError, unknown
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings
from wattkeep_generators.scenario import Scenario, SensorFault
from wattkeep_generators.simulator import DEFAULT_START, Simulator

POLICIES = {
    "none": "no caps",
    "static": "the highest single cap that keeps every breaker's 7 s mean under the trigger",
    "per-rack": "Dimmer's law with a cap for each rack, which makes stragglers",
    "dimmer": "one cap for each job",
    "weights": "Dimmer with all jobs in one priority, so that their weights alone decide",
    "oracle": "Dimmer with perfect sensors and no delay",
}

_NO_CONTROL = ("dimmer.enabled=false", "lease.fallback=false")
_PERFECT_PLANT = {
    "actuation": (0, 0),
    "polling": (1, 1),
    "panel_polling": 1,
    "psu_bias": (0.0, 0.0),
    "psu_noise": 0.0,
    "psu_dropout": 0.0,
    "meter_error": 0.0,
    "meter_delay": 0,
    "meter_mean": 1,
}


@dataclass(frozen=True)
class Trial:
    site: Site
    scenario: Scenario
    settings: Settings
    seed: int = 0
    duration_s: int | None = None
    per_rack: bool = False
    held_w: float = math.inf
    """On mixed platforms, the static cap of the main one."""

    def simulator(self, start: int = DEFAULT_START) -> Simulator:
        site, scenario, settings = self.site, self.scenario, self.settings
        hosts = self.per_rack, self.held_w
        return Simulator(site, scenario, settings, self.seed, start, self.duration_s, *hosts)

    def under(self, policy: str) -> "Trial":
        """The same jobs and faults, with the settings and sensors of a policy."""
        if policy not in POLICIES:
            raise InputError(f"--policy: {unknown('policy', policy, POLICIES)}")
        if policy == "none":
            return self._setting(*_NO_CONTROL)
        if policy == "static":
            return self.fixed_at(self.static_cap_w())
        if policy == "weights":
            equal = {"priority": 0, "pretraining": False}
            jobs = tuple(each.model_copy(update=equal) for each in self.scenario.jobs)
            return dataclasses.replace(self, scenario=dataclasses.replace(self.scenario, jobs=jobs))
        if policy == "oracle":
            scenario = dataclasses.replace(
                self.scenario,
                plant=self.scenario.plant.model_copy(update=_PERFECT_PLANT),
                events=tuple(e for e in self.scenario.events if not isinstance(e, SensorFault)),
            )
            return dataclasses.replace(self, scenario=scenario)
        return dataclasses.replace(self, per_rack=policy == "per-rack")

    def fixed_at(self, cap_w: int) -> "Trial":
        """One limit for every GPU, and no controller.

        Mixed platforms get one speed instead. The same watts would put the whole cut on the largest
        GPUs, which nobody would do, and would flatter Dimmer.
        """
        if self.site.platforms.is_mixed:
            return dataclasses.replace(self._setting(*_NO_CONTROL), held_w=cap_w)
        return self._setting(*_NO_CONTROL, f"dimmer.gpu_limit_w={cap_w}")

    @property
    def fixed_cap_w(self) -> float | None:
        return self.held_w if math.isfinite(self.held_w) else self.settings.dimmer.gpu_limit_w

    def _setting(self, *overrides: str) -> "Trial":
        return dataclasses.replace(self, settings=self.settings.with_overrides(overrides))

    def static_cap_w(self) -> int:
        """Found by bisection on this very seed, so the baseline has hindsight."""
        tree, mix = self.site.tree, self.site.platforms
        if mix.is_mixed:
            lowest_w, highest_w = (main := mix.platforms[mix.main]).min_cap, main.max_cap
        else:
            lowest_w, highest_w = tree.min_cap_w.max(), tree.max_cap_w[tree.racks].max()
        safe_w = math.ceil(lowest_w)
        unsafe_w = int(min(highest_w, self.settings.dimmer.gpu_limit_w or math.inf)) + 1
        while unsafe_w - safe_w > 1:
            cap_w = (safe_w + unsafe_w) // 2
            safe_w, unsafe_w = (cap_w, unsafe_w) if self._holds(cap_w) else (safe_w, cap_w)
        return safe_w

    def _holds(self, cap_w: int) -> bool:
        simulator = self.fixed_at(cap_w).simulator()
        while simulator.elapsed_s < simulator.duration_s:
            simulator.run_second()
            if simulator.scorer.peak_7s_load > self.settings.dimmer.trigger_share:
                return False
        return True
