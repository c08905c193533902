"""A reader at a terminal: one shell, in a copy of the checkout, that is given a page's commands."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from itertools import pairwise

from tests.docs.manual import Block
from tests.servers.programs import Program
from tests.support.outside import ROOT

SOURCE_ROOTS = ("pipeline", "generators", "sinks", "config", "cli")
_DONE = "@done@"


def copy_checkout(folder):
    ignore = shutil.ignore_patterns("__pycache__")
    for name in (*SOURCE_ROOTS, "docs/examples", "docker"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=ignore)
    for name in ("Makefile", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def shows(output, excerpt):
    """Each line of the excerpt, in order, however it is spaced or wrapped. `…` is any word."""
    lines = [re.escape(" ".join(line.split())) for line in excerpt.splitlines()]
    return re.search(".*?".join(lines).replace("…", r"\S+"), " ".join(output.split()))


def steps(blocks):
    """Each block, with the `text` block after it: what the page says that it prints."""
    for block, after in pairwise([*blocks, Block("", "")]):
        if block.language != "text":
            yield block, after.code if after.language == "text" else ""


class Terminal(Program):
    def run(self, commands, excerpt=""):
        """Fails if a command does, or if the excerpt is not printed."""
        before = len(self.output)
        self.process.stdin.write(f"{{\n{commands}\n}} </dev/null\necho {_DONE}\n")
        self.process.stdin.flush()
        self.wait_for(lambda: _DONE in self.output[before:], f"the end of {commands}")
        if commands.rstrip().endswith("&"):
            self.wait_for(lambda: shows(self.output[before:], excerpt), excerpt)
        printed = self.output[before:]
        assert shows(printed, excerpt), f"{commands}should print\n{excerpt}and printed\n{printed}"


@contextmanager
def terminal(folder, log, **variables):
    # An outer `make test` must not pass its flags on to the page's `make`.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    with log.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=folder,
            env=inherited | {"COLUMNS": "100"} | variables,
            start_new_session=True,
        )
    with shell:
        try:
            yield Terminal(shell, log)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
