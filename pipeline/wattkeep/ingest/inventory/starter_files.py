"""The commented files that a first site starts from, filled in from the templates in `config/`."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from string import Template
from typing import NamedTuple

from wattkeep.model.topology.devices import Level
from wattkeep.model.topology.site import SITE, Site
from wattkeep.schema.documents import builtin_names
from wattkeep.schema.platforms import load_platform

SITE_FILE, HARDWARE_FILE = "site.yaml", "hardware.yaml"
DEPLOYMENT_FILE, UNIT_FILE, STATE_FOLDER = "deployment.yaml", "wattkeep.service", "state"
_EXAMPLES_SHOWN = 200


class Exporter(NamedTuple):
    maker: str
    name: str
    port: int
    advice: str = ""


DCGM_EXPORTER = Exporter("NVIDIA", "dcgm-exporter", 9400, " Start it with --collect-interval 1000.")
AMD_EXPORTER = Exporter("AMD", "the Device Metrics Exporter", 5000)


def hardware_text(name: str, gpus: int, min_w: float, max_w: float) -> str:
    known = load_platform("h100")
    scale = max_w / known.max_cap
    curve = [[round(limit_w * scale, 1), speed] for limit_w, speed in known.speed_curve]
    watts = {"min_cap": min_w, "max_cap": max_w, "idle": min(known.idle * scale, min_w)}
    fields = {key: _watts(each) for key, each in watts.items()}
    return _filled(HARDWARE_FILE, name=_text(name), gpus=gpus, speed_curve=curve, **fields)


def site_text(
    name: str, platform: str, limit_w: float, hosts: Sequence[str], gpus: int, load_w: float
) -> str:
    """Like hosts under one breaker."""
    breaker = "circuit"
    while breaker in hosts or breaker == SITE:
        breaker += "-1"
    rest = f"level: host, parent: {breaker}, gpus: {gpus}, load: {_watts(load_w)}"
    return _filled(
        SITE_FILE,
        name=_text(name),
        platform=_text(platform),
        breaker=breaker,
        limit=_watts(limit_w),
        hosts="\n".join(f"  - {{name: {_text(host)}, {rest}}}" for host in hosts),
    )


def deployment_text(site: Site, site_file: str, scraped: Mapping[Exporter, str]) -> str:
    """With an example to fill in for each PDU and UPS. `scraped` has each exporter's hosts."""
    pdus = {each.name for each in site.tree.devices if each.level is Level.PDU}
    # A rack on PDUs is measured by them.
    metered = [x for x in site.tree.devices if x.metered and pdus.isdisjoint(x.feeds)]
    profiles = {Level.PDU: "apc", Level.UPS: "ups-mib", Level.RACK: "apc"}
    polled = [(each.name, profiles[each.level]) for each in metered if each.level in profiles]
    others = [each.name for each in metered if each.level not in profiles]
    snmp = [
        f"  #   - {{device: {_text(name)}, address: {_text(_host_name(name))}, profile: {profile}, "
        "community_env: SNMP_COMMUNITY}"
        for name, profile in polled[:_EXAMPLES_SHOWN] or [("pdu-1", "apc")]
    ]
    scrapes = "".join(
        f"    # {each.maker} GPUs, through {each.name}.{each.advice}\n"
        f'    - {{urls: ["http://{{host}}:{each.port}/metrics"], hosts: {_text(hosts)}}}\n'
        for each, hosts in scraped.items()
    )
    return _filled(
        DEPLOYMENT_FILE,
        site=_text(site_file),
        scrape=scrapes and f"  scrape:\n{scrapes}",
        snmp_profiles=", ".join(builtin_names("snmp")),
        snmp="\n".join(snmp),
        meter=_text(next(iter(others), site.tree.names[0])),
        hosts=_text(",".join(scraped.values()) or "gpu[01-04]"),
    )


def unit_text(folder: Path, user: str) -> str:
    """For the files in this folder, and the wattkeep that is running now."""
    words = sys.executable, "-m", "wattkeep_cli", "run", "--config", str(folder / DEPLOYMENT_FILE)
    program, *arguments = map(_unit_word, words)
    return _filled(
        UNIT_FILE,
        user=user,
        environment=str(folder / "wattkeep.env").replace("%", "%%"),
        command=" ".join([program, *(each.replace("$", "$$") for each in arguments)]),
        state=_unit_word(str(folder / STATE_FOLDER)),
    )


def _filled(template: str, /, **fields: object) -> str:
    text = (resources.files("wattkeep_config") / "templates" / template).read_text("utf-8")
    return Template(text).substitute(fields)


def _text(value: str) -> str:
    """Quoted, since a name may hold anything. JSON is YAML too."""
    return json.dumps(value, ensure_ascii=False)


def _watts(power_w: float) -> str:
    return f"{round(power_w, 3):.12g}W"


def _host_name(device: str) -> str:
    return re.sub(r"[^A-Za-z0-9.-]+", "-", device)


def _unit_word(word: str) -> str:
    """As systemd.syntax(7) has it."""
    word = word.replace("%", "%%")
    return word if re.fullmatch(r"[\w/.%-]+", word, re.ASCII) else _text(word)
