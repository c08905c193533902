"""From flags and the deployment file to a site, a scenario and settings. Flags win."""

import math

from wattkeep.model.errors import InputError
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.schema.documents import builtin_names
from wattkeep.schema.site.loading import load_site
from wattkeep_cli.options import seconds
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.scenario import Scenario, load_scenario


def choose_scenario(deployment: Deployment, name: str | None) -> Scenario:
    if name in builtin_names("sites"):
        raise InputError(f'"{name}" is a site, not a scenario; give it as --site {name}')
    if name is not None or deployment.scenario is None:
        return load_scenario("demo" if name is None else name)
    try:
        return load_scenario(deployment.scenario, deployment.folder)
    except InputError as error:
        raise InputError(f"{deployment.document.place(('scenario',))}: {error}") from None


def choose_site(deployment: Deployment, name: str | None, scenario: Scenario | None = None) -> Site:
    """The flag's, else the deployment file's, else the scenario's."""
    if name is not None:
        return load_site(name)
    if deployment.site is None:
        return load_site((scenario or choose_scenario(deployment, None)).site)
    try:
        return load_site(deployment.site, deployment.folder)
    except InputError as error:
        raise InputError(f"{deployment.document.place(('site',))}: {error}") from None


def choose_trial(
    deployment: Deployment,
    scenario: str | None,
    site: str | None,
    duration: str | None,
    seed: int,
    overrides: list[str] | None,
) -> Trial:
    chosen = choose_scenario(deployment, scenario)
    settings = chosen.over(deployment.settings).with_overrides(overrides or ())
    duration_s = None if duration is None else math.ceil(seconds("--duration", duration))
    return Trial(choose_site(deployment, site, chosen), chosen, settings, seed, duration_s)
