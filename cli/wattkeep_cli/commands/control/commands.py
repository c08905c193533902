"""`wattkeep control`: an operator's orders to a running deployment."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli.commands.control.options import WAIT, Key, RunFolder, Start, Wait
from wattkeep_cli.options import Config, Json, Overrides, SiteName

if TYPE_CHECKING:
    from wattkeep.model.messages.commands import OperatorOrder
    from wattkeep.schema.site_config import SiteConfig
    from wattkeep.services.control.orders import Orders


def freeze(
    config: Config = None,
    site: SiteName = None,
    key: Key = None,
    wait: Wait = WAIT,
    as_json: Json = False,
    run: RunFolder = None,
) -> None:
    """Let no cap rise until `resume`. Cuts that protect a device still happen.

    Example: wattkeep control freeze --config deployment.yaml
    """
    from wattkeep.model.messages.commands import Freeze
    from wattkeep_cli.commands.control.session import ControlSession

    session = ControlSession(config, site, key, wait, as_json, run)
    session.send(lambda now, _: ([Freeze(now)], "Caps are frozen"))


def resume(
    config: Config = None,
    site: SiteName = None,
    key: Key = None,
    wait: Wait = WAIT,
    as_json: Json = False,
    run: RunFolder = None,
) -> None:
    """End a freeze. A curtailment stands; `curtail --end` ends that.

    Example: wattkeep control resume --config deployment.yaml
    """
    from wattkeep.model.messages.commands import Resume
    from wattkeep_cli.commands.control.session import ControlSession

    session = ControlSession(config, site, key, wait, as_json, run)
    session.send(lambda now, _: ([Resume(now)], "Caps may rise again"))


def reload(
    config: Config = None,
    site: SiteName = None,
    overrides: Overrides = None,
    start: Start = None,
    force: Annotated[
        bool, typer.Option("--force", help="Reload even what `wattkeep check` refuses.")
    ] = False,
    key: Key = None,
    wait: Wait = WAIT,
    as_json: Json = False,
    run: RunFolder = None,
) -> None:
    """Decide with the site and settings in these files from a stated tick, with no restart.

    Example: wattkeep control reload --config deployment.yaml --set dimmer.trigger=0.95
    """
    from wattkeep.ingest.sources.live.intake import Intake
    from wattkeep.model.messages.commands import Reload
    from wattkeep.model.units import format_time
    from wattkeep.planning.breaker_safety import safety_errors
    from wattkeep.schema.documents import refuse_lines
    from wattkeep.services.control.orders import RELOAD_LEAD_S
    from wattkeep.wire.site_config import encode_setup, setup_id
    from wattkeep_cli.commands.control.flags import read_moment
    from wattkeep_cli.commands.control.session import ControlSession

    moment = read_moment("--at", start or f"{RELOAD_LEAD_S}s")
    session = ControlSession(config, site, key, wait, as_json, run, overrides)
    new, deployment = session.setup, session.deployment
    intake = Intake(new.site, deployment.gateway, new.settings.sensors)
    deployment.document.refuse(intake.mapper.problems())
    if (errors := safety_errors(new)) and not force:
        last = "Nothing was reloaded; mend this, or give --force"
        refuse_lines([*(f"{each.subject}: {each.message}" for each in errors), last])

    def orders(now: int, in_force: SiteConfig) -> Orders:
        new.must_follow(in_force)
        if (tick := moment(now)) < now + RELOAD_LEAD_S:
            raise InputError(f"--at: a reload needs {RELOAD_LEAD_S} s to reach every stage")
        order: OperatorOrder = Reload(tick, encode_setup(new))
        return [order], f"Set-up {setup_id(new)} decides from {format_time(tick)}"

    session.send(orders)
