"""From flags and files to the site, scenario and settings of a simulation."""

import math

from wattkeep.model.deployment import Deployment
from wattkeep.model.settings import Settings
from wattkeep.model.site_file import load_site
from wattkeep.model.units import parse_seconds
from wattkeep_cli.options import quantity
from wattkeep_generators.policies import Trial
from wattkeep_generators.scenario import load_scenario


def choose_trial(
    scenario: str | None,
    site: str | None,
    duration: str | None,
    seed: int,
    overrides: list[str] | None,
    deployment: Deployment | None = None,
) -> Trial:
    """A flag wins over the deployment file, and that over the scenario's own site."""
    if scenario is None and deployment and deployment.scenario:
        chosen = load_scenario(deployment.scenario, deployment.folder)
    else:
        chosen = load_scenario(scenario or "demo")
    if site is None and deployment and deployment.site:
        place = load_site(deployment.site, deployment.folder)
    else:
        place = load_site(site or chosen.site)
    settings = chosen.over(deployment.settings if deployment else Settings())
    duration_s = math.ceil(quantity("--duration", duration, parse_seconds)) if duration else None
    return Trial(place, chosen, settings.with_overrides(overrides or ()), seed, duration_s)
