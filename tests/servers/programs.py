"""Starts a program for a test, waits for conditions, and always ends what it started."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

HOST = "127.0.0.1"


def find_program(name):
    return shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))


def free_ports(count):
    return [_reserved_port() for _ in range(count)]


def _reserved_port():
    """Left in TIME_WAIT: for a minute a server can ask for it, and none gets it by chance."""
    with socket.create_server((HOST, 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return server.getsockname()[1]


def wait_for(condition, what, timeout_s=90):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"gave up waiting for {what}")
        time.sleep(0.1)
    return value


class Program:
    def __init__(self, process, log):
        self.process = process
        self._log = log

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait_for(self, condition, what):
        def alive_and_met():
            assert self.process.poll() is None, f"ended before {what}:\n{self.output[-4000:]}"
            return condition()

        return wait_for(alive_and_met, what)

    def wait_for_output(self, text):
        self.wait_for(lambda: text in self.output, repr(text))


@contextmanager
def running(command, log, **options):
    with log.open("w") as file:
        process = subprocess.Popen(
            [str(part) for part in command], stdout=file, stderr=subprocess.STDOUT, **options
        )
    try:
        yield Program(process, log)
    finally:
        process.terminate()
        # One that a test paused cannot act on SIGTERM.
        process.send_signal(signal.SIGCONT)
        try:
            process.wait(15)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
