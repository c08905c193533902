"""Carries out docker/Dockerfile in folders, with this interpreter in place of the base image's."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

from tests.docker.services import DOCKER, under
from tests.support.outside import ROOT

# The dependencies are borrowed from the tests' own environment, so nothing is downloaded.
BORROWED = {"PYTHONPATH": sysconfig.get_path("purelib")}
_OFFLINE = {
    "PIP_NO_INDEX": "1",
    "PIP_NO_DEPS": "1",
    "PIP_IGNORE_INSTALLED": "1",
    # pip reads this one the wrong way round.
    "PIP_NO_BUILD_ISOLATION": "0",
}


@dataclass
class Image:
    root: Path
    settings: dict = field(default_factory=dict)
    """The argument of the last stage's USER, WORKDIR, ENV, ENTRYPOINT and CMD."""

    @property
    def programs(self):
        variables = dict(pair.split("=") for pair in self.settings["ENV"].split())
        return Path(under(self.root, variables["PATH"].removesuffix(":$PATH")))

    def run(self, *arguments):
        name, *words = json.loads(self.settings["ENTRYPOINT"])
        command = [self.programs / name, *words, *(arguments or json.loads(self.settings["CMD"]))]
        options = {"capture_output": True, "text": True, "env": os.environ | BORROWED}
        return subprocess.run(command, cwd=f"{self.root}{self.settings['WORKDIR']}", **options)


def _instructions():
    lines = (DOCKER / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    return [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]


def _copy_context(target):
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules, "the context is a list of what is let in"
    for name in (rule[1:] for rule in rules if rule.startswith("!")):
        if (ROOT / name).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, target / name, symlinks=True, ignore=ignore)
        else:
            shutil.copy(ROOT / name, target / name)


def build(folder):
    """Every stage is built at the same place, since scripts hold their interpreter's path."""
    image, stage = Image(folder / "root"), None
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | BORROWED | _OFFLINE | {"PATH": path}
    for instruction, argument in _instructions():
        workdir = Path(f"{image.root}{image.settings.get('WORKDIR', '/')}")
        match instruction, argument.split():
            case "FROM", [*_, name]:
                if stage:
                    image.root.rename(folder / stage)
                image, stage = Image(image.root), name
            case "COPY", [".", "."]:
                workdir.mkdir(parents=True)
                _copy_context(workdir)
            case "COPY", [origin, *_, source, target] if origin.startswith("--from="):
                earlier = folder / origin.removeprefix("--from=")
                shutil.copytree(f"{earlier}{source}", f"{image.root}{target}", symlinks=True)
            case "RUN", _:
                command = ["sh", "-c", under(image.root, argument)]
                subprocess.run(command, cwd=workdir, env=environment, check=True)
            case "USER" | "WORKDIR" | "ENV" | "ENTRYPOINT" | "CMD", _:
                image.settings[instruction] = argument
            case _:
                raise AssertionError(f"cannot carry out {instruction} {argument}")
    return image
