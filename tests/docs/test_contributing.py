"""The contributors' page, followed step by step in a copy of the source."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.manual import DOCS, blocks_in
from tests.docs.terminal import SOURCE_ROOTS, copy_checkout, steps, terminal

PARTS = ("reader", "processor", "sink")
SECTIONS = re.split(r"(?m)^## ", (DOCS / "contributing.md").read_text())


def side(hunk, marks):
    return "\n".join(line[1:] for line in hunk.splitlines() if line[0] in marks)


def apply_diff(folder, diff):
    """A hunk begins at the start of a line, may stop short of its end, and must fit just once."""
    for name, hunks in re.findall(r"(?ms)^--- (\S+)\n(.*?)(?=^--- |\Z)", diff):
        text = (folder / name).read_text()
        for hunk in hunks.split("@@\n"):
            old, new = "\n" + side(hunk, " -"), "\n" + side(hunk, " +")
            assert text.count(old) == 1, f"this does not fit {name} just once:\n{hunk}"
            text = text.replace(old, new)
        (folder / name).write_text(text)


def follow(part, folder):
    (section,) = [each for each in SECTIONS if each.startswith(f"Add a {part}\n")]
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(str(folder / root) for root in SOURCE_ROOTS),
    }
    with terminal(folder, folder / "terminal.log", **variables) as shell:
        for block, excerpt in steps(blocks_in(section)):
            if block.language == "python":
                path, _, source = block.code.partition("\n")
                (folder / path.removeprefix("# ")).write_text(source)
            elif block.language == "diff":
                apply_diff(folder, block.code)
            else:
                assert excerpt
                shell.run(block.code, excerpt)


@pytest.mark.parametrize("part", PARTS)
def test_the_steps_work_and_leave_clean_code(part, tmp_path):
    follow(part, copy_checkout(tmp_path))

    for check in (["check"], ["format", "--diff"]):
        ruff = [sys.executable, "-m", "ruff", *check, "--no-cache", *SOURCE_ROOTS]
        done = subprocess.run(ruff, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
