"""A real SNMP agent, snmpsim, which serves each file of a folder with its name as the community."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.servers.programs import HOST, free_ports, running

USER, AUTH_PASSWORD, PRIVACY_PASSWORD = "reader", "open-sesame", "close-sesame"
ENTERPRISES = "1.3.6.1.4.1."


def apc(power_w, *lines_a, banks_a=(), volts=240):
    """The objects of an APC PDU, in its own units."""
    objects = {"4.3.1.5.1": round(power_w / 10), "6.3.1.6.1": volts}
    objects |= {f"6.3.1.5.{i}": round(10 * each) for i, each in enumerate(lines_a, 1)}
    objects |= {f"8.3.1.5.{i}": round(10 * each) for i, each in enumerate(banks_a, 1)}
    return {f"{ENTERPRISES}318.1.1.26.{oid}": value for oid, value in objects.items()}


class SnmpAgent:
    def __init__(self, folder):
        self.walks, (port,) = folder / "walks", free_ports(1)
        self.address = f"{HOST}:{port}"
        self.walks.mkdir(parents=True)

    def put(self, community, objects):
        """Whole numbers by OID. Only a community that it had at its start can be changed later."""
        ordered = sorted(objects, key=lambda oid: [int(each) for each in oid.split(".")])
        # It finds lines by an index of offsets, so they keep their length.
        text = "".join(f"{oid}|2|{objects[oid]:011d}\n" for oid in ordered)
        path = self.walks / f"{community}.snmprec"
        with path.open("r+" if path.exists() else "w") as file:
            file.write(text)

    @contextmanager
    def serving(self):
        folder = self.walks.parent
        command = [
            Path(sys.executable).with_name("snmpsim-command-responder"),
            *(f"--cache-dir={folder / 'cache'}", "--log-level=error", "--v3-engine-id=auto"),
            *(f"--data-dir={self.walks}", f"--agent-udpv4-endpoint={self.address}"),
            *(f"--v3-user={USER}", f"--v3-auth-key={AUTH_PASSWORD}", "--v3-auth-proto=SHA256"),
            *(f"--v3-priv-key={PRIVACY_PASSWORD}", "--v3-priv-proto=AES"),
        ]
        variables = os.environ | {"SNMPSIM_ALLOW_ROOT": "true"}
        with running(command, folder / "snmpsim.log", env=variables) as program:
            program.wait_for(self._is_bound, "snmpsim")
            yield program

    def _is_bound(self):
        port = int(self.address.rpartition(":")[2])
        return f"0100007F:{port:04X} " in Path("/proc/net/udp").read_text()
