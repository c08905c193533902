"""What each page says of a run that went wrong, as an operator sees it in Chromium."""

import re
from contextlib import contextmanager
from functools import cache

import pytest
import yaml
from playwright.sync_api import expect

from tests.servers.deployment import write_deployment
from tests.servers.programs import running
from tests.support.keys import Pair
from tests.support.outside import DATA, WATTKEEP, require, wattkeep
from tests.support.pages import chromium, serving, visiting
from wattkeep_generators.simulator import DEFAULT_START

pytestmark = pytest.mark.servers
expect.set_options(timeout=60_000)

RUNS = {
    "trip": ("simulate", "steady", "--site", "row", "--policy", "none", "--duration", "5m"),
    "feed": ("simulate", "feed-loss", "--site", "row"),
    "demo": ("simulate", "demo"),
    "order": ("simulate", "curtailment", "--site", "row"),
    "nodes": ("replay", DATA / "mlperf_gpt3", "--limit", "350kW"),
}


class Pages:
    def __init__(self, folder, browser):
        self.folder, self._browser = folder, browser
        self.run = cache(lambda name: self.made(*RUNS[name], out=name))

    def made(self, *command, out):
        done = wattkeep(*command, "--out", out, cwd=self.folder)
        assert done.returncode == 0, done.stderr
        return self.folder / out

    @contextmanager
    def file(self, path, **options):
        page, errors = self._browser.new_page(**options), []
        page.on("pageerror", errors.append)
        page.goto(path.as_uri())
        page.wait_for_selector("[data-drawn]")
        yield page
        page.close()
        assert errors == []

    def report(self, name, **options):
        return self.file(self.run(name) / "report.html", **options)

    def compliance(self, name, **options):
        wattkeep("compliance", self.run(name), "--profile", "ercot", cwd=self.folder)
        return self.file(self.run(name) / "compliance-ercot.html", **options)

    @contextmanager
    def live(self, name, view="overview", second=None, width=1280):
        with (
            serving(self.folder, "dashboard", self.run(name)) as (_, url),
            visiting(self._browser, url, width) as (page, _),
        ):
            page.goto(f"{url}/#/{view}" + (f"?at={DEFAULT_START + second}" if second else ""))
            page.reload()
            page.wait_for_selector(f"[data-drawn='#/{view}']")
            yield page


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def pages(tmp_path_factory, browser):
    return Pages(tmp_path_factory.mktemp("pages"), browser)


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def beside(page, label):
    return page.locator(f"dt:text-is('{label}') + dd").first


def test_a_tripped_msb_is_red_named_and_one_alert(pages):
    with pages.live("trip") as page:
        expect(page.locator(".whole.critical h1")).to_contain_text("1 breaker tripped: msb-1 at")
        expect(page.locator(".moment.critical")).to_contain_text("msb-1 went dark at 2026")
        expect(page.locator(".alert strong")).to_have_text(["power-lost"])
        expect(page.locator("main")).not_to_contain_text("Within")


def test_the_report_names_the_breaker_and_marks_it_and_gives_one_peak(pages):
    with pages.report("trip") as page:
        expect(beside(page, "What happened")).to_have_text("Tripped: msb-1 at 00:03:24.")
        chart = page.get_by_role("img", name="Site power")
        expect(chart.locator(".annotation")).to_have_text(["msb-1 tripped", "peak, 863 kW"])
        expect(page.locator(".finding .value").first).to_have_text("863 kW")
        expect(card(page, "Tightest devices").last.locator("tr", has_text="msb-1")).to_contain_text(
            "863 kW"
        )


def test_a_lost_panel_is_named_drawn_dark_and_never_green(pages):
    with pages.report("feed") as page:
        expect(page.locator("h1.critical")).to_contain_text("rpp-1-1-3 was found dark")
        expect(beside(page, "What began it")).to_contain_text("rpp-1-1-3 went dark")
    with pages.live("feed", "tree/sb-1-1", 260) as page:
        expect(page.locator(".moment.critical")).to_contain_text("Feed lost: rpp-1-1-3")
        expect(page.locator(".tile.critical .tile-top")).to_have_text("rpp-1-1-3dark")


def test_a_link_that_is_still_broken_leads_the_repair_list(pages):
    with pages.live("demo", "fabric", 215) as page:
        first = card(page, "Repair list").locator("tbody tr").first
        expect(first).to_contain_text("rack-2-3-3-3/nic17/plane0")


def test_headroom_has_the_reports_peak_says_what_it_left_out_and_is_not_green(pages):
    with pages.report("demo") as page:
        peak = (
            page.locator("tr", has_text="MSB")
            .locator("[data-column='7 s peak']")
            .first.inner_text()
        )
    with pages.file(
        pages.made("plan", "headroom", pages.run("demo"), out="room") / "plan.html"
    ) as page:
        expect(page.locator("h1.critical")).to_contain_text(
            re.compile("msb-1 went .* over its limit")
        )
        expect(card(page, "Devices").locator("[data-column=Power]").nth(1)).to_have_text(peak)
        expect(card(page, "What this cannot know")).to_contain_text("left out of the safe cap")


def test_a_swing_is_blamed_on_the_job_that_made_it_or_on_none(pages):
    with pages.compliance("demo") as page:
        expect(beside(page, "Job behind it")).to_contain_text("batch")
    with pages.compliance("trip") as page:
        expect(page.locator("main")).not_to_contain_text(re.compile("pretrain|batch|finetune"))


def test_each_moment_is_held_against_the_limit_then_in_force(pages):
    with pages.report("order") as page:
        words = re.compile(r"at most 10[0-4]\.\d% of the limit then in force")
        expect(page.locator(".finding").first).to_contain_text(words)


def test_a_bare_trace_is_told_of_in_its_own_words(pages):
    require(RUNS["nodes"][1].exists(), "set WATTKEEP_TEST_DATA")
    theirs = re.compile(r"\d GPUs|one GPU|\bracks?\b|MSB")
    with pages.report("nodes") as page:
        expect(page.locator("h1")).to_contain_text(re.compile(r"once for 4 min \d+ s of 5 min"))
        assert not theirs.findall(page.locator("main").inner_text())
    for view in ("overview", "tree", "jobs", "job/trace"):
        with pages.live("nodes", view) as page:
            assert not theirs.findall(page.locator("main").inner_text())


def test_one_thing_has_one_figure(pages):
    with pages.live("feed", "overview", 100) as page:
        caps = card(page, "Capped jobs").locator("td[data-column=Cap]").all_inner_texts()
        lowest = min(caps, key=lambda each: int(each.split()[0]))
        expect(page.locator(".finding", has_text="Capped")).to_contain_text(f"lowest cap {lowest}")
        assert set(
            re.findall(r"\b\d+ W\b", page.locator(".moment, .alert").first.inner_text())
        ) <= {*caps}
    with pages.live("demo", "alerts", 215) as page:
        expect(page.locator(".alert", has_text="nic17")).to_contain_text("is flapping")
        page.get_by_role("link", name="Fabric").click()
        expect(card(page, "Open faults").locator("tr", has_text="nic17")).to_contain_text(
            "flapping"
        )


def test_no_compliance_page_outlives_its_run_under_its_name(pages):
    again = "simulate", "steady", "--site", "row", "--duration", "30s"
    wattkeep("compliance", pages.made(*again, out="again"), "--profile", "ercot", cwd=pages.folder)

    (kept,) = pages.made(*again, out="again").glob("*compliance*.html")

    with pages.file(kept) as page:
        assert page.url.endswith("/stale-compliance-ercot.html")


def test_a_plan_says_which_racks_it_takes_out(pages):
    plan = pages.made("plan", "provision", "--site", "mixed", "--platform", "h100", out="plan")
    with pages.file(plan / "plan.html") as page:
        expect(page.locator("h1.warning")).to_contain_text("of the 2,208 GPUs that stand")


def test_an_unknown_job_is_said_to_be_unknown(pages):
    with pages.live("demo", "job/nosuchjob") as page:
        expect(page.locator("#view")).to_contain_text(
            re.compile('unknown.*"nosuchjob"|"nosuchjob".*unknown')
        )


def test_the_report_opens_with_its_story_explains_its_terms_and_links_its_times(pages):
    with pages.report("demo") as page:
        labels = ["What happened", "At risk", "What began it", "What to do"]
        expect(page.locator(".story dt")).to_have_text(labels)
        assert page.locator(".story").bounding_box()["y"] < 200
        expect(beside(page, "What began it")).to_contain_text("batch")
        assert {"MSB", "RPP", "WUE", "COP"} <= {*page.locator(".terms dt").all_inner_texts()}
        assert "idle" not in page.locator(".legend li, td").all_inner_texts()

        (link := card(page, "Alerts").locator("td a").first).click()
        marks = page.get_by_role("img", name="Site power").locator(".annotation")
        expect(marks.last).to_have_text(link.inner_text())
        expect(marks.last).to_be_in_viewport()


def test_the_tightest_moment_is_a_racks_and_times_and_charts_lead_to_their_second(pages):
    with pages.live("feed") as page:
        page.get_by_role("link", name="Tightest moment").click()
        expect(page.locator(".meter").first).to_contain_text(re.compile(r"rack-.*14\d\.\d%"))
        beside(page, "What began it").locator("a").click()
        expect(page.locator(".freshness")).to_contain_text("00:01:39")

        page.get_by_role("link", name="Timeline").click()
        page.wait_for_selector("[data-drawn='#/timeline']")
        page.locator(".nsewdrag").first.click()
        expect(page.locator(".freshness")).to_contain_text(re.compile("00:0(3:5|4:0)"))


def test_an_early_spectrum_begins_with_the_run(pages):
    with pages.live("demo", "spectrum", 70) as page:
        expect(card(page, "Spectrum")).to_contain_text("total, 00:00:00 to")


def test_on_a_phone_tabs_are_large_and_amber_can_be_read(pages):
    with pages.live("demo", width=360) as page:
        assert min(each.bounding_box()["height"] for each in page.locator(".tabs a").all()) >= 44
        ink = page.locator(".badge.warning").first.evaluate("x => getComputedStyle(x).color")
    amber = [int(each) / 255 for each in re.findall(r"\d+", ink)]

    def light(colour):
        parts = (((each + 0.055) / 1.055) ** 2.4 for each in colour)
        return 0.05 + sum(x * y for x, y in zip(parts, (0.2126, 0.7152, 0.0722), strict=True))

    assert light([0.12 * each + 0.88 * 0.96 for each in amber]) / light(amber) >= 4.5


@pytest.mark.parametrize("kind", ["report", "compliance"])
def test_a_dark_page_prints_light_with_its_charts_inside_their_cards(pages, kind):
    inks = "[...document.querySelectorAll('.chart')].map(x => x.layout.font.color)"
    overhang = """Math.max(...[...document.querySelectorAll('.main-svg')].map(x =>
        x.getBoundingClientRect().right - x.closest('.card').getBoundingClientRect().right))"""
    with getattr(pages, kind)("demo", color_scheme="dark") as page:
        page.evaluate(
            f"addEventListener('beforeprint', () => {{ printed = [{inks}, {overhang}] }})"
        )
        dark = set(page.evaluate(inks))

        page.pdf()

        printed, overhang_px = page.evaluate("printed")
        assert set(printed) == {"#5d6678"} != dark == set(page.evaluate(inks))
        assert overhang_px < 0
        margins = page.evaluate("document.documentElement.style.cssText")
        assert "--running-title" in margins and "Printed" in margins


def test_a_comparison_marks_the_best_policy_and_the_one_that_tripped(pages):
    flags = (
        "--site",
        "row",
        "--runs",
        "1",
        "--duration",
        "4m",
        "--policy",
        "none",
        "--policy",
        "dimmer",
    )
    with pages.file(pages.made("compare", "steady", *flags, out="two") / "compare.html") as page:
        expect(page.locator("tr", has_text="none").locator(".badge")).to_have_text("tripped")
        expect(page.locator("tr", has_text="dimmer").locator(".badge")).to_have_text(
            "best to deploy"
        )


def test_on_kafka_a_link_that_stays_down_is_listed_and_a_tripped_msb_is_red(
    browser, kafka, tmp_path
):
    site = {
        "name": "tight",
        "platform": "catalina",
        "counts": {
            "msb": {"count": 1, "rating": "300kW"},
            **{level: {"count": 1, "rating": "800kW"} for level in ("sb", "rpp")},
            "rack": {"count": 8},
        },
        "fabric": {"planes": 8, "port_gbps": 100},
    }
    scenario = {
        "name": "trip",
        "duration": "10m",
        "jobs": [{"name": "train", "share": 1, "demand": 0.3}],
        "events": [
            {"event": "link-down", "at": 5},
            {"event": "demand", "job": "train", "demand": 1, "at": 40},
        ],
    }
    for name, content in (("site", site), ("scenario", scenario)):
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(content))
    keys = {"signing": Pair().saved(tmp_path), "site": "site.yaml"}
    keys["settings"] = {"dimmer": {"enabled": False}, "lease": {"fallback": False}}
    config = write_deployment(tmp_path, kafka, **keys)

    def start(*command):
        return running(
            [*WATTKEEP, *command, "--config", config], tmp_path / f"{command[0]}.log", cwd=tmp_path
        )

    with start("worker") as worker:
        worker.wait_for_output("Working on")
        with (
            serving(tmp_path, "dashboard", "--config", config) as (_, url),
            start("generate", "scenario.yaml", "--speed", "4"),
            visiting(browser, url) as (page, _),
        ):
            expect(page.locator(".verdict.critical h1")).to_have_text("Power lost: msb-1 is dark")
            expect(page.locator(".verdict")).to_contain_text("What to do")
            page.get_by_role("link", name="Fabric").click()
            expect(card(page, "Open faults").locator("tbody tr").first).to_contain_text(
                "still open"
            )
            expect(card(page, "Repair list").locator("tbody tr").first).to_contain_text("/plane")
