"""A real slurmctld with two slurmd, on 127.0.0.1. Its GPUs are device files that do nothing."""

import os
import re
import socket
import stat
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.servers.programs import HOST, find_program, free_ports, running, wait_for
from tests.support.outside import require

NODES = ("gpu01", "gpu02")
_CONFIG = """
ClusterName=test
SlurmctldHost={name}({host})
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/%n.pid
GresTypes=gpu,shard
PrivateData=jobs
{nodes}
PartitionName=train Nodes=ALL Default=YES
PartitionName=scavenge Nodes=ALL
"""
_NODE = "NodeName={} NodeHostname={} NodeAddr={} Port={} CPUs=32 Gres=gpu:h100:8,shard:32"


@dataclass(frozen=True)
class Slurm:
    folder: Path

    @property
    def variables(self):
        return {"SLURM_CONF": str(self.folder / "slurm.conf")}

    def ask(self, *command):
        options = {"env": os.environ | self.variables, "cwd": self.folder, "text": True}
        return subprocess.run(command, capture_output=True, check=True, **options).stdout

    def submit(self, *options, script="sleep 600"):
        return self.ask("sbatch", "--parsable", *options, "--wrap", script).strip()

    def start(self, *options, script="sleep 600"):
        """Gives the job's id, once every job runs."""
        job = self.submit(*options, script=script)
        wait_for(lambda: set(self.states().values()) == {"RUNNING"}, f"job {job} to run")
        return job

    def states(self):
        return dict(map(str.split, self.ask("squeue", "--noheader", "--format=%i %T").splitlines()))

    def reserved(self):
        """The nodes of each reservation that is in force, as Slurm writes them."""
        text = self.ask("scontrol", "--oneliner", "show", "reservation")
        return dict(re.findall(r"ReservationName=(\S+) .*? Nodes=(\S+) .* State=ACTIVE", text))

    def comment(self, job):
        return self.ask("squeue", "--noheader", f"--job={job}", "--Format=admin_comment:").strip()

    def cancel_all(self):
        self.ask("scancel", "--user=root")
        wait_for(lambda: not self.ask("squeue", "--noheader"), "the jobs to end")


@contextmanager
def slurm_cluster():
    programs = [find_program(name) for name in ("munged", "mungekey", "slurmctld", "slurmd")]
    remedy = "as root, with: apt-get install slurmctld slurmd slurm-client munge"
    require(all(programs) and os.geteuid() == 0, remedy)
    munged, mungekey, slurmctld, slurmd = programs
    # Munge wants a short path that every user may pass through, which pytest's is not.
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        slurm = Slurm(folder := Path(name))
        folder.chmod(0o755)
        _write_files(folder)
        subprocess.run([mungekey, "-c", "-k", folder / "munge.key"], check=True)
        files = (f"--{x}-file={folder}/munge.{x}" for x in ("key", "pid", "seed", "log"))
        munge = [munged, "-F", "-S", folder / "munge.socket", *files]
        stack.enter_context(running(munge, folder / "munged.log")).wait_for(
            (folder / "munge.socket").exists, "munge's socket"
        )
        servers = {"slurmctld": [slurmctld, "-D"]} | {x: [slurmd, "-D", "-N", x] for x in NODES}
        for each, command in servers.items():
            log = folder / f"{each}.log"
            program = stack.enter_context(running(command, log, env=os.environ | slurm.variables))
        program.wait_for(lambda: slurm.ask("sinfo", "-h", "-o%t").split() == ["idle"], "idle nodes")
        stack.callback(slurm.cancel_all)
        yield slurm


def _write_files(folder):
    name, (port, *ports) = socket.gethostname().partition(".")[0], free_ports(1 + len(NODES))
    nodes = (_NODE.format(node, name, HOST, own) for node, own in zip(NODES, ports, strict=True))
    keys = {"name": name, "host": HOST, "port": port, "folder": folder, "nodes": "\n".join(nodes)}
    (folder / "slurm.conf").write_text(_CONFIG.format(**keys))
    (folder / "gres.conf").write_text(
        f"Name=gpu Type=h100 File={folder}/gpu[0-7]\nName=shard Count=32\n"
    )
    for index in range(8):
        os.mknod(folder / f"gpu{index}", stat.S_IFCHR | 0o600, os.makedev(1, 3))
