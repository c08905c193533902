"""The wattkeep services of docker/compose.yaml, run as local processes.

One folder stands for the containers' file system, and each address becomes one on 127.0.0.1.
"""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import yaml

from tests.servers.programs import HOST, free_ports, running
from tests.support.outside import ROOT

DOCKER = ROOT / "docker"
SERVICES = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]
DATABASE = SERVICES["influxdb"]["environment"]["INFLUXDB_DB"]
WORKERS = ("worker-1", "worker-2")
_IMAGE_PATHS = re.compile(r"/(?:etc|opt|var/lib)/wattkeep")


def under(root, text):
    """With each of the image's own paths moved under a folder."""
    return _IMAGE_PATHS.sub(lambda path: f"{root}{path[0]}", text)


class Services:
    """Ends on exit whatever it has started. `programs` is the folder that holds `wattkeep`."""

    def __init__(self, folder, broker, influx_url, programs=None):
        self.folder = folder
        self.addresses = {
            name: f"{HOST}:{port}" for name, port in zip(WORKERS, free_ports(2), strict=True)
        }
        self.config = folder / "etc/wattkeep/deployment.yaml"
        self.home = folder / "var/lib/wattkeep"
        self.running = {}
        self._ends = {}
        path = [programs or Path(sys.executable).parent, os.environ["PATH"]]
        self.environment = os.environ | {"PATH": os.pathsep.join(map(str, path))}
        advertised = SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
        self._servers = {advertised.partition("://")[2]: broker, "http://influxdb:8086": influx_url}

    def run(self, name):
        """A service that ends by itself."""
        return self._finish(self._command(name))

    def start(self, name):
        self.stop(name)
        self._ends[name] = ExitStack()
        log = self.folder / f"{name}.log"
        program = running(self._command(name), log, cwd=self.home, env=self.environment)
        self.running[name] = self._ends[name].enter_context(program)

    def stop(self, name):
        if name in self._ends:
            self._ends.pop(name).close()

    def is_healthy(self, name):
        form, *command = SERVICES[name]["healthcheck"]["test"]
        assert form == "CMD"
        return self._finish([self._local(name, word) for word in command]).returncode == 0

    def up(self):
        """In the order of `depends_on`."""
        keys = self.run("keys")
        assert keys.returncode == 0, keys.stderr
        for name in WORKERS:
            self.start(name)
        for name in WORKERS:
            self.running[name].wait_for(lambda n=name: self.is_healthy(n), f"{name} was healthy")
        self.start("generator")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in reversed(list(self._ends)):
            self.stop(name)

    def _finish(self, command):
        options = {"capture_output": True, "text": True, "timeout": 60}
        return subprocess.run(command, cwd=self.home, env=self.environment, **options)

    def _command(self, name):
        service = SERVICES[name]
        for volume in service["volumes"]:
            self._mount(*volume.split(":")[:2])
        words = service["command"]
        words = shlex.split(words) if isinstance(words, str) else words
        return [self._local(name, w) for w in (*service.get("entrypoint", ["wattkeep"]), *words)]

    def _mount(self, source, target):
        """A folder is copied only once, so that edits to the copy last."""
        folder = Path(f"{self.folder}{target}")
        if folder.exists():
            return
        folder.mkdir(parents=True)
        for file in (DOCKER / source).iterdir() if source.startswith(".") else ():
            text = under(self.folder, file.read_text())
            for server, local in self._servers.items():
                text = text.replace(server, local)
            (folder / file.name).write_text(text)

    def _local(self, name, word):
        for published in SERVICES[name].get("ports", ()):
            port = published.rpartition(":")[2]
            word = re.sub(rf"(?:0\.0\.0\.0|127\.0\.0\.1):{port}\b", self.addresses[name], word)
        assert "0.0.0.0" not in word, f"{name} listens on a port that it does not publish"
        return under(self.folder, word)
