"""Runs the command in a fork of a process that has already imported the libraries.

Importing takes longer than most commands do, and the tests give many hundreds. Services, the
manual's commands and any test with options of its own still start a new interpreter.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *("aiohttp", "pandas", "plotly.offline", "pytest", "rich.progress", "rich.table", "typer"),
        *(
            "wattkeep.core.pipeline",
            "wattkeep.ingest.sources.files.trace",
            "wattkeep.store.reading",
        ),
        *("wattkeep.schema.deployment.loading", "wattkeep_sinks.views.report.page"),
    ]
)


def _be_the_command(arguments, cwd, environment, folder):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    for descriptor, name in enumerate(("out", "err"), 1):
        os.dup2(os.open(Path(folder, name), os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["wattkeep", *arguments]
    runpy.run_module("wattkeep_cli", run_name="__main__")


def run_forked(arguments, cwd, timeout_s):
    with tempfile.TemporaryDirectory() as folder:
        given = arguments, Path(cwd).absolute(), dict(os.environ), folder
        (process := _FORKS.Process(target=_be_the_command, args=given)).start()
        process.join(timeout_s)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(arguments, timeout_s)
        printed = (Path(folder, name).read_text() for name in ("out", "err"))
        return subprocess.CompletedProcess(arguments, process.exitcode, *printed)
