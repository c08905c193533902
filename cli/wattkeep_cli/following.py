"""What the commands that follow a running site share: its file, and where its commands are."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import InputError

if TYPE_CHECKING:
    from wattkeep.model.topology.site import Site
    from wattkeep.schema.deployment.loading import Deployment
    from wattkeep.schema.settings import Settings
    from wattkeep.services.command_feed import CommandSource
    from wattkeep.wire.signing import TrustedKeys

RunningFolder = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        help="The folder of `wattkeep run`. By default, Kafka if the file has a `kafka` section.",
    ),
]


def load_own_site(
    config: Path | None, site: str | None, overrides: list[str] | None
) -> tuple[Deployment, Site, Settings]:
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep_cli.choices import choose_site

    deployment = load_deployment(config)
    # Other commands default to the demo's site, which must never reach a scheduler or a switch.
    if site is None and deployment.site is None:
        raise InputError(
            "--site: this needs your site; give it here, or as `site` in the --config file"
        )
    settings = deployment.settings.with_overrides(overrides or ())
    return deployment, choose_site(deployment, site), settings


def command_source(
    deployment: Deployment,
    site: Site,
    config: Path | None,
    run: Path | None,
    must_verify: bool = False,
) -> tuple[CommandSource, TrustedKeys | None]:
    from wattkeep.services.control.running_sites import running_folders
    from wattkeep.services.keyring import trusted_keys
    from wattkeep.store.live_folder import usual_folder

    if run or "kafka" not in deployment.document.data:
        usual = usual_folder(deployment, site.name)

        def folder() -> Path:
            found = [run] if run else running_folders(config) or [usual]
            if len(found) > 1:
                raise InputError(
                    f"--run: wattkeep runs in {' and '.join(map(str, found))}; name one"
                )
            return found[0]

        return folder, None

    from wattkeep.bus.kafka.bus import KafkaBus

    if (keys := trusted_keys(deployment)) is None and must_verify:
        raise InputError(
            "--enforce: commands must be verified; run `wattkeep keys new`, and list the .pub "
            "file in signing.trusted"
        )
    return KafkaBus(deployment.kafka), keys
