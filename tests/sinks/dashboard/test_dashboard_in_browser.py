import asyncio
import queue
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support import runs
from tests.support.pages import chromium, serving, visiting
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.embedded.loop import run_embedded
from wattkeep_cli.choices import choose_trial
from wattkeep_cli.watched_run import ShownRun
from wattkeep_sinks.views.dashboard.server import serve
from wattkeep_sinks.views.dashboard.state import DashboardState

pytestmark = pytest.mark.servers
expect.set_options(timeout=60_000)

NAME = "</script><script>x</script><b>a</b>&amp;%{y}?at=1#/%"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


class HeldDemo:
    """The demo as a source that runs only as far as it is let, so that no check races it."""

    def __init__(self):
        self.trial = choose_trial(load_deployment(None), "demo", None, None, 0, None)
        self._simulator = self.trial.simulator()
        self.obey = self._simulator.obey
        self.stops = queue.Queue()
        self.now_s = time.time()
        """The board's clock. It stands still, so only the test can make data stale."""

    async def ticks(self):
        until_s = 0
        async for given in self._simulator.ticks():
            if given.tick - self._simulator.start >= until_s:
                until_s = await asyncio.to_thread(self.stops.get)
                if until_s is None:
                    return
            yield given


@contextmanager
def held_demo():
    demo, urls = HeldDemo(), queue.Queue()
    setup, board = (
        SiteConfig(demo.trial.site, demo.trial.settings),
        DashboardState(clock=lambda: demo.now_s),
    )

    async def run():
        async with serve(board, "127.0.0.1", 0) as url:
            urls.put(url)
            shown = ShownRun(board, setup, Origin.SIMULATED, "demo")
            await run_embedded(Pipeline(setup.site, setup.settings), demo, [shown])

    with ThreadPoolExecutor() as pool:
        done = pool.submit(asyncio.run, run())
        try:
            yield demo, urls.get(timeout=60)
        finally:
            demo.stops.put(None)
            done.result()


def test_during_the_demo_an_overload_arrives_and_leads_to_a_rack_and_its_jobs_explanation(browser):
    with held_demo() as (demo, url), visiting(browser, url) as (page, complaints):
        verdict, loads = page.locator("h1"), []
        expect(verdict).to_have_text("Unknown: no results yet")
        page.on("load", lambda _: loads.append(page.url))

        demo.stops.put(55)
        expect(verdict).to_have_text("Within every limit, with nothing capped")
        expect(page.locator(".verdict")).to_contain_text("Simulated data")
        page.locator(".meter").first.focus()
        chosen = page.locator(".meter .name").first.inner_text()
        demo.stops.put(68)
        expect(verdict).to_contain_text(re.compile(r"Overload: msb-1 is at 10\d.\d% of its limit"))
        # The ranking has changed under the keyboard, which must not be left on another device.
        expect(page.locator(".meter .name").first).to_have_text("msb-1")
        assert chosen != "msb-1"
        assert page.locator(".meter:focus .name").all_inner_texts() in ([], [chosen])
        expect(page.locator(".finding", has_text="Capped")).to_contain_text("2 jobs")
        expect(page.locator(".alert", has_text="msb-2 passed")).to_contain_text("lower caps")
        expect(page.get_by_role("img", name="Site power").locator(".js-line")).to_have_count(3)

        page.get_by_role("link", name="Power tree").click()
        expect(page.locator("#view")).to_have_attribute("data-drawn", "#/tree")
        expect(page.locator(".tile.critical .name")).to_have_text(["msb-1", "msb-2"])
        # The keyboard's place must outlive a refresh that changes the very tile it is on.
        page.locator(".tile").first.focus()
        demo.stops.put(101)
        expect(verdict).to_have_text("Within every limit, by capping 2 jobs")
        expect(page.locator(".tile.critical")).to_have_count(0)
        page.keyboard.press("Enter")
        for device in ("sb-1-2", "rpp-1-2-4", "rack-1-2-4-1"):
            page.locator(".tile", has_text=device).press("Enter")
        expect(page.locator(".crumbs")).to_contain_text(re.compile("rack · .* peak over 10 s"))
        assert page.url == f"{url}/#/tree/rack-1-2-4-1"

        page.get_by_role("link", name="batch").click()
        explanation = page.locator(".explanation")
        expect(explanation).to_contain_text("batch was capped at 804 W a GPU")
        expect(explanation).to_contain_text("No job there had a lower priority")
        for tab, words in (
            ("Spectrum", "from pretrain"),
            ("Fabric", "still open"),
            ("Timeline", "Plane capacity"),
        ):
            page.get_by_role("link", name=tab, exact=True).click()
            expect(page.locator(f"#view[data-drawn='#/{tab.lower()}']")).to_contain_text(words)

        demo.now_s += 7200
        expect(verdict).to_contain_text("Unknown: the newest data is")
        expect(page.locator("#view")).to_have_class("stale")
        assert (loads, complaints) == ([], [])


def test_a_run_folder_keeps_names_as_text_fits_a_phone_and_notices_its_server_go(browser, tmp_path):
    results = [
        runs.power(s, 1100 if s == 20 else 900, *device)
        for s in range(40)
        for device in (("site", "site"), ("msb", "msb", 1000), (NAME, "rack", 2000))
    ]
    results += [runs.cap(10, NAME, 900), runs.alert(1, None, NAME), runs.link_fault(1, None, NAME)]
    results += [runs.job_power(s, NAME, 950) for s in range(0, 40, 10)]
    results += [runs.job_racks(0, {NAME: NAME}), runs.oscillation(1, 39, job=NAME, share=0.9)]
    with ThreadPoolExecutor() as pool:
        pool.submit(runs.make_run, tmp_path, results, runs.small_site(NAME), NAME).result()

    with (
        serving(tmp_path, "dashboard", ".") as (server, url),
        visiting(browser, url, width=360) as (page, complaints),
    ):

        def follow(link, to_words):
            link.click()
            expect(page.locator("#view")).to_contain_text(to_words)
            expect(page.locator("main b, main script")).to_have_count(0)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360

        page.get_by_role("link", name="Tightest moment").click()
        expect(page.locator(".moment h2")).to_have_text(
            "At 08:00:20: Overload: msb is at 110.0% of its limit"
        )
        follow(page.locator(".meter", has_text=NAME), f"Jobs on {NAME}")
        follow(page.locator("td a", has_text=NAME), f"08:00:20Z, {NAME} was capped")
        follow(page.get_by_role("link", name="Spectrum"), f"90% from {NAME}")
        follow(page.get_by_role("link", name="Alerts"), f"{NAME} is over")
        page.get_by_role("slider").press("ArrowRight")
        expect(page.locator(".freshness")).to_contain_text("08:00:21 UTC")
        assert complaints == []

        server.process.terminate()
        expect(page.locator("h1")).to_have_text("Unknown: the dashboard's server does not answer")
        expect(page.locator("#view")).to_have_class("stale")
        page.get_by_role("link", name="Cooling").click()
        expect(page.locator("#view")).to_contain_text("will show when it answers")
        page.goto("about:blank")
        complaints[:] = [each for each in complaints if "net::ERR_" not in each]
