"""Sums up the runs of several policies as the figures that `wattkeep compare` gives."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from wattkeep.model.json_values import strict_json
from wattkeep.model.messages.frames import Origin
from wattkeep_generators.experiments.policies import POLICIES, Trial
from wattkeep_generators.experiments.policy_runs import Outcome

COMPARISON_VERSION = 1


def summarise(trial: Trial, outcomes: Mapping[str, Sequence[Outcome]]) -> dict[str, Any]:
    policies = {name: _figures(runs) for name, runs in outcomes.items()}

    def against(figures: Mapping[str, Any], baseline: str) -> float | None:
        theirs = policies.get(baseline, {}).get("throughput")
        return figures["throughput"] / theirs if theirs else None

    for name, figures in policies.items():
        of_static = against(figures, "static")
        figures["gain_over_static"] = None if of_static is None else of_static - 1
        figures["share_of_oracle"] = against(figures, "oracle")
        figures["description"] = POLICIES[name]
    mix = trial.site.platforms
    return strict_json(
        {
            "version": COMPARISON_VERSION,
            "origin": Origin.SIMULATED,
            "scenario": trial.scenario.name,
            "site": {"name": trial.site.name, "gpus": trial.site.gpus},
            "duration_s": trial.duration_s or trial.scenario.duration,
            "seed": trial.seed,
            "runs": len(next(iter(outcomes.values()))),
            "trigger": trial.settings.dimmer.trigger_share,
            "static_platform": mix.platforms[mix.main].name if mix.is_mixed else None,
            "policies": policies,
            "tiers": _tiers(trial, policies),
            "scores": {
                name: [{"seed": run.seed, **run.score} for run in runs]
                for name, runs in outcomes.items()
            },
        }
    )


def _tiers(trial: Trial, policies: Mapping[str, Any]) -> dict[str, float] | None:
    """What strict priorities cost against weights, and what they keep for the highest."""
    has_tiers = len({each.priority for each in trial.scenario.jobs}) > 1
    if not (has_tiers and {"dimmer", "weights"} <= policies.keys()):
        return None
    tiers, weights = policies["dimmer"], policies["weights"]
    return {
        "work_by_tiers": tiers["throughput"],
        "work_by_weights": weights["throughput"],
        "top_speed_by_tiers": tiers["top_throughput"],
        "top_speed_by_weights": weights["top_throughput"],
    }


def _figures(runs: Sequence[Outcome]) -> dict[str, Any]:
    def known(key: str) -> list[float]:
        return [value for run in runs if (value := run.score[key]) is not None]

    caps_w = [run.static_cap_w for run in runs if run.static_cap_w is not None]
    return {key: fmean(known(key)) if known(key) else None for key in runs[0].score} | {
        "breaker_trips": sum(known("breaker_trips")),
        "runs_with_a_trip": sum(map(bool, known("breaker_trips"))),
        "min_throughput": min(known("throughput")),
        "max_throughput": max(known("throughput")),
        "max_breaker_heat": max(known("peak_breaker_heat")),
        "static_cap_w": fmean(caps_w) if caps_w else None,
    }
