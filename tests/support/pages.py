"""The live page under test: its server as a process, and a browser that minds every complaint."""

import json
import os
import re
import shutil
import urllib.error
import urllib.request
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.servers.programs import running
from tests.support.outside import WATTKEEP, require

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url, **options):
    try:
        with _DIRECT.open(urllib.request.Request(url, **options), timeout=60) as reply:
            return reply.status, reply.headers, reply.read()
    except urllib.error.HTTPError as reply:
        return reply.code, reply.headers, reply.read()


def ask(url, view="overview"):
    return json.loads(get(f"{url}/api/{view}")[2])


@contextmanager
def serving(folder, *arguments, **options):
    """A command that serves the page, and the URL that it printed."""
    command = [*WATTKEEP, *arguments, "--listen", "0"]
    with running(command, folder / "page.log", cwd=folder, **options) as program:
        found = program.wait_for(lambda: re.search(r"Dashboard: (\S+)\n", program.output), "a URL")
        yield program, found[1]


@contextmanager
def chromium():
    # The first is the same engine, with no windows and toolbars of its own to draw for each page.
    names = "chromium-headless-shell", "chromium", "chromium-browser"
    program = next(filter(None, map(shutil.which, names)), None)
    require(program, "no chromium on PATH; install it, for example with apt install chromium")
    with sync_playwright() as playwright:
        flags = ["--no-sandbox"] if os.geteuid() == 0 else []
        yield playwright.chromium.launch(executable_path=program, args=flags)


@contextmanager
def visiting(browser, url, width=1280):
    """A page, and its console errors and outside requests, of which none may be left at the end."""
    page, complaints = browser.new_page(viewport={"width": width, "height": 900}), []
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("console", lambda said: said.type == "error" and complaints.append(said.text))
    page.on("request", lambda r: r.url.startswith(f"{url}/") or complaints.append(r.url))
    page.goto(url)
    yield page, complaints
    page.close()
    assert complaints == []
