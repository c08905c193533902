"""The share of a core that all of `wattkeep run` takes, with 200 three-phase PDUs at 1 Hz.

    python -m benchmarks.one_process.snmp [2c|3] [DEVICES]

The PDUs are served by Net-SNMP's snmpd (apt install snmpd), since snmpsim would take a core itself.
Each has a port of its own.
"""

import json
import os
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import yaml

from tests.servers.programs import HOST, find_program, free_ports, running
from tests.servers.snmp import AUTH_PASSWORD, PRIVACY_PASSWORD, USER, apc
from tests.support.outside import WATTKEEP

WARM_UP_S, MEASURED_S = 20, 60
PORTS_PER_AGENT = 100
LOGINS = {
    "2c": {"community_env": "AUTH"},
    "3": {
        "user": USER,
        "auth_protocol": "SHA256",
        "auth_password_env": "AUTH",
        "privacy_password_env": "PRIVACY",
    },
}


def write_files(folder, ports, login):
    amps = {"rating": "60A", "voltage": "415V", "phases": 3}
    devices, entries = [{"name": "main", "level": "msb", "rating": "9MW", "meter": False}], []
    for i, port in enumerate(ports):
        devices.append({"name": f"p{i}", "level": "pdu", "parent": "main"} | amps)
        rack = {"name": f"r{i}", "level": "rack", "parent": f"p{i}", "lines": "all"}
        devices.append(rack | {"psus": 0, "meter": False})
        entries.append({"device": f"p{i}", "address": f"{HOST}:{port}", "profile": "apc"} | login)
    site = {"version": 2, "name": "hall", "platform": "h100", "devices": devices}
    (folder / "site.yaml").write_text(json.dumps(site))
    (folder / "d.yaml").write_text(
        yaml.safe_dump({"site": "site.yaml", "gateway": {"snmp": entries}})
    )


def snmpd(folder, ports):
    lines = [f"override .{oid} integer {value}" for oid, value in apc(27_000, 38, 39, 37).items()]
    lines += [f"agentaddress udp:{HOST}:{port}" for port in ports]
    lines += [f"rocommunity {AUTH_PASSWORD}", f"rouser {USER} priv"]
    lines += [f"createUser {USER} SHA-256 {AUTH_PASSWORD} AES {PRIVACY_PASSWORD}"]
    folder.mkdir()
    (folder / "agent.conf").write_text("\n".join([*lines, "dontLogTCPWrappersConnects yes\n"]))
    command = [find_program("snmpd"), "-f", "-Lo", "-C", "-c", folder / "agent.conf", "-I", "-smux"]
    variables = os.environ | {"MIBS": "", "SNMP_PERSISTENT_DIR": str(folder)}
    return running(command, folder / "log", env=variables)


def counters(port):
    """The time, the process's processor time, and the replies that it has taken."""
    with urllib.request.urlopen(f"http://{HOST}:{port}/metrics") as reply:
        lines = dict(line.rsplit(" ", 1) for line in reply.read().decode().splitlines())
    names = "process_cpu_seconds_total", 'wattkeep_records_total{reader="gateway"}'
    return time.monotonic(), *(float(lines[name]) for name in names)


def main(folder, version="2c", count="200"):
    page, *ports = free_ports(1 + int(count))
    write_files(folder, ports, LOGINS[version])
    variables = os.environ | {"AUTH": AUTH_PASSWORD, "PRIVACY": PRIVACY_PASSWORD}
    command = [*WATTKEEP, "run", "--config", folder / "d.yaml", "--listen", page]
    with ExitStack() as stack:
        for first in range(0, len(ports), PORTS_PER_AGENT):
            stack.enter_context(snmpd(folder / str(first), ports[first : first + PORTS_PER_AGENT]))
        run = stack.enter_context(running(command, folder / "run.log", env=variables))
        run.wait_for_output("Dashboard")
        time.sleep(WARM_UP_S)
        before = counters(page)
        time.sleep(MEASURED_S)
        wall_s, processor_s, replies = (b - a for a, b in zip(before, counters(page), strict=True))
    cores, share = processor_s / wall_s, replies / wall_s / int(count)
    print(f"version {version}, {count} PDUs: {cores:.2f} of a core; {share:.1%} of polls answered")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
