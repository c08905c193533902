"""`wattkeep alerts test`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wattkeep.model.errors import InputError, unknown
from wattkeep_cli.options import Config, Json, Overrides, SiteName
from wattkeep_cli.output.as_json import json_text

if TYPE_CHECKING:
    from wattkeep_sinks.paging.notices import Notices
    from wattkeep_sinks.paging.route import Route


def alerts_test(
    config: Config = None,
    receiver: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Try only this one. May be repeated.")
    ] = None,
    site: SiteName = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Send a test alert and its resolve to every receiver, whatever its routes. This pages.

    Example: wattkeep alerts test --config deployment.yaml
    """
    import asyncio

    from wattkeep.model.messages.frames import Origin
    from wattkeep.model.topology.places import Places
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep_cli.choices import choose_site
    from wattkeep_sinks.paging.notices import Notices, NoticeSource
    from wattkeep_sinks.paging.routes import make_routes

    deployment = load_deployment(config)
    if not deployment.receivers:
        raise InputError("alerts test: there is no receiver; give a --config with `receivers`")
    settings = deployment.settings.with_overrides(overrides or ())
    chosen, own_rules = choose_site(deployment, site), [t.name for t in settings.alerts.thresholds]
    routes = make_routes(deployment, Places(chosen), own_rules)
    names = {route: route.config.name or route.name for route in routes}
    for name in receiver or ():
        if name not in names.values():
            raise InputError(f"--receiver: {unknown('receiver', name, names.values())}")
    routes = [route for route in routes if not receiver or names[route] in receiver]
    source = NoticeSource(site=chosen.name, origin=Origin.SIMULATED, run="alerts-test")

    async def try_all() -> list[dict[str, Any]]:
        return await asyncio.gather(*(_try(route, Notices(source, {})) for route in routes))

    outcomes = asyncio.run(try_all())
    is_ok = all(each["ok"] for each in outcomes)
    if as_json:
        print(json_text({"ok": is_ok, "receivers": outcomes}))
    else:
        for each in outcomes:
            print(
                f"ok      {each['name']}"
                if each["ok"]
                else f"FAILED  {each['name']}: {each['error']}"
            )
    if not is_ok:
        raise typer.Exit(1)


async def _try(route: Route, notices: Notices) -> dict[str, Any]:
    import msgspec

    from wattkeep_sinks.outbox import TryAgain
    from wattkeep_sinks.paging.notices import resolved
    from wattkeep_sinks.paging.receiver import Failed, Refused

    now, cause = int(time.time()), None
    firing = notices.trial(f"test-{time.time_ns():x}", now)
    bodies = [msgspec.json.encode(each) for each in (firing, resolved(firing, now, now))]
    # Each gets only the type of event that it is built for.
    if "alert" not in route.config.events:
        is_beat = "heartbeat" in route.config.events
        bodies = [notices.heartbeat(now, 60) if is_beat else notices.no_reroute(now)]
    try:
        for body in bodies:
            await route.receiver.send(body)
    except (TryAgain, Failed, Refused) as error:
        cause = str(error)
    finally:
        await route.receiver.close()
    return {"name": route.name, "type": route.config.type, "ok": cause is None, "error": cause}
