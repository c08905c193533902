"""`wattkeep agent`."""

from __future__ import annotations

from wattkeep.model.errors import InputError
from wattkeep_cli.enforce_flags import FallBack, Hosts, MaxGpus, Scope
from wattkeep_cli.options import Config, Json, LogFormat, LogStyle, Overrides, SiteName
from wattkeep_cli.output.as_json import json_line


def agent(
    config: Config = None,
    site: SiteName = None,
    hosts: Hosts = None,
    enforce: Scope = None,
    max_gpus: MaxGpus = None,
    fall_back: FallBack = False,
    log_format: LogFormat = LogStyle.TEXT,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Apply caps to GPUs through NVML, amdsmi or Redfish, and report their power, until stopped.

    Example: wattkeep agent --config deployment.yaml --enforce rack-07 --max-gpus 72
    """
    from wattkeep.agent.hosts import build_actuators
    from wattkeep.agent.scope import enforced_hosts
    from wattkeep.agent.service import Agent
    from wattkeep.bus.kafka.bus import KafkaBus
    from wattkeep.bus.kafka.cluster import client_options
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep.schema.site_config import SiteConfig
    from wattkeep.services.keyring import trusted_keys
    from wattkeep_cli.choices import choose_site
    from wattkeep_cli.output.logs import log_as
    from wattkeep_cli.signals import run_until_signal

    log_as(log_format)
    deployment = load_deployment(config)
    settings = deployment.settings.with_overrides(overrides or ())
    # Other commands default to the demo's site, whose ratings must never reach hardware.
    if site is None and deployment.site is None:
        raise InputError(
            "--site: the agent needs your site; give it here, or as `site` in the --config file"
        )
    chosen = choose_site(deployment, site)
    # Falling back obeys no command, so a lost key file must not prevent it.
    keys = None if fall_back else trusted_keys(deployment)
    if not fall_back:
        # A missing secret must end the agent before it has touched a GPU.
        client_options(deployment.kafka)
    actuators = build_actuators(deployment, chosen, hosts)
    served = [each.host for each in actuators]
    enforced = enforced_hosts(SiteConfig(chosen, settings), served, enforce, max_gpus)
    if enforce is not None and keys is None and not fall_back:
        raise InputError(
            "--enforce: commands must be verified; run `wattkeep keys new`, and list the .pub "
            "file in signing.trusted"
        )

    service = Agent(
        KafkaBus(deployment.kafka), deployment, chosen, settings, actuators, enforced, keys
    )
    run_until_signal(service.fall_back() if fall_back else service.run())
    print(json_line(vars(service.summary)) if as_json else service.summary.text())
    service.summary.must_be_safe()
