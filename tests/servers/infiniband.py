"""A simulated InfiniBand subnet: ibsim, the real OpenSM, and the real diagnostics."""

import os
import subprocess
import uuid
from contextlib import ExitStack

from tests.servers.programs import find_program, running
from tests.support.outside import require


def fat_tree(leaves, spines, hosts_each):
    """In ibsim's format. A leaf's first ports have its hosts, and the next its spines."""
    blocks = [
        f'Hca 1 "host{leaf * hosts_each + i + 1}"\n[1] "leaf{leaf + 1}"[{i + 1}]'
        for leaf in range(leaves)
        for i in range(hosts_each)
    ]
    for leaf in range(leaves):
        down = (f'"host{leaf * hosts_each + i + 1}"[1]' for i in range(hosts_each))
        peers = [*down, *(f'"spine{spine + 1}"[{leaf + 1}]' for spine in range(spines))]
        lines = (f"[{port}] {peer}" for port, peer in enumerate(peers, 1))
        blocks.append("\n".join([f'Switch {len(peers)} "leaf{leaf + 1}"', *lines]))
    for spine in range(spines):
        lines = (f'[{x}] "leaf{x}"[{hosts_each + spine + 1}]' for x in range(1, leaves + 1))
        blocks.append("\n".join([f'Switch {leaves} "spine{spine + 1}"', *lines]))
    return "\n\n".join(blocks) + "\n"


class Subnet(ExitStack):
    """Programs that are run with `env` and after `ibsim-run` are on host1."""

    def __init__(self, folder, topology):
        super().__init__()
        remedy = "install ibsim-utils, opensm and infiniband-diags"
        require(all(map(find_program, ("ibsim", "opensm", "ibportstate"))), remedy)
        self._folder = folder
        self.env = os.environ | {
            "PATH": f"{os.environ['PATH']}:/usr/sbin",
            "IBSIM_SOCKNAME": uuid.uuid4().hex,
            **dict.fromkeys(("OSM_CACHE_DIR", "OSM_TMP_DIR"), str(folder)),
        }
        (folder / "subnet.net").write_text(topology)

    def __enter__(self):
        folder, options = self._folder, {"env": self.env, "cwd": self._folder}
        command = ["stdbuf", "-oL", "ibsim", "-s", "subnet.net"]
        with ExitStack() as stack:
            self._sim = stack.enter_context(
                running(command, folder / "ibsim.log", stdin=subprocess.PIPE, **options)
            )
            stack.callback(self._sim.process.stdin.close)
            self._sim.wait_for_output("Network simulator ready")
            command = ["ibsim-run", "opensm", "-f", "opensm.log", "-d2"]
            manager = stack.enter_context(running(command, folder / "opensm.out", **options))
            log = folder / "opensm.log"
            manager.wait_for(lambda: log.exists() and "SUBNET UP" in log.read_text(), "the subnet")
            self.push(stack.pop_all())
        return self

    def tell(self, line):
        """A line for the simulator's console."""
        self._sim.process.stdin.write(f"{line}\n".encode())
        self._sim.process.stdin.flush()

    def run(self, *command):
        options = {"env": self.env, "cwd": self._folder, "capture_output": True, "text": True}
        return subprocess.run(["ibsim-run", *map(str, command)], timeout=60, **options).stdout
