"""`wattkeep check`."""

from typing import Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli import options


def check(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[SITE]", help="The same as --site.", show_default=False),
    ] = None,
    site: options.SiteName = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """Check that a site is well formed, and that caps land before its breakers trip.

    Example: wattkeep check hall --set lease.lease_s=30s
    """
    import json

    from rich.console import Console

    from wattkeep.model.deployment import load_deployment
    from wattkeep_cli.choices import choose_site
    from wattkeep_cli.site_verdict import print_verdict, site_verdict

    if name is not None and site not in (None, name):
        raise InputError(f'--site: "{site}" is a second site beside "{name}"; give one of them')
    if name is None and site is None and config is None:
        raise InputError("check: there is no site to check; name one, or give --config")
    deployment = load_deployment(config)
    settings = deployment.settings.with_overrides(overrides or ())
    verdict = site_verdict(choose_site(deployment, site if name is None else name), settings)
    if as_json:
        print(json.dumps(verdict, indent=2, allow_nan=False))
    else:
        print_verdict(verdict, Console())
    if not verdict["ok"]:
        raise typer.Exit(1)
