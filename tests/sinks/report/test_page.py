from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support import runs
from tests.support.outside import wattkeep_json
from tests.support.pages import chromium
from tests.support.runs import make_run, power, small_site
from wattkeep_sinks.views.report.page import write_report

pytestmark = pytest.mark.servers

NAME = "</script><script>x</script><b>a</b>&amp;%{y}$x<!--"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(browser):
    """Opens a report, and fails the test on any console error or request beyond the file."""
    page, complaints = browser.new_page(), []
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda said: said.type == "error" and complaints.append(said.text))
    page.on("request", lambda r: r.is_navigation_request() or complaints.append(r.url))

    def show(path, width=1280):
        page.set_viewport_size({"width": width, "height": 1400})
        page.goto(path.as_uri())
        page.wait_for_selector("main[data-drawn]")
        return page

    yield show
    page.close()
    assert complaints == []


def report(folder, results, **known):
    # Playwright keeps an event loop running in this thread, and writing a run needs its own.
    with ThreadPoolExecutor() as pool:
        return write_report(pool.submit(make_run, folder, results, **known).result())


def busy_report(folder):
    results = [power(s, 900 + s % 10, limit_w=1000) for s in (*range(60), *range(90, 120))]
    results += [power(s, 500, NAME, "rack", 510) for s in range(60)]
    results += [runs.cap(10, NAME, 900), runs.episode(1, 119, NAME)]
    results += [runs.job_power(s, NAME, 950) for s in range(0, 60, 10)]
    results += [runs.link_fault(1, None, NAME), runs.alert(1, 119, NAME)]
    results += [runs.oscillation(1, 50, job=NAME, share=0.9), runs.spectrum(40)]
    results += [runs.floor(20, NAME, 600), runs.bands(40, (0.01, 0.2, 1), (35, float("nan")))]
    results += [runs.planes(0, 0.95, 0.9, network=NAME), runs.repairs(60, {NAME: 2})]
    results += [runs.job_racks(0, {NAME: NAME, "rack-2": "b"})]
    results += [runs.rack_capacity(5, {NAME: 0.875, "rack-2": 0.5})]
    known = {"notes": [NAME], "input": {"assumed": {"column": NAME}}}
    return report(folder, results, site=small_site(NAME), title=NAME, **known)


def plot_area(page, title):
    chart = page.get_by_role("img", name=title)
    chart.scroll_into_view_if_needed()
    return chart.locator(".nsewdrag").bounding_box()


def test_names_stay_text_everywhere(show, tmp_path):
    page = show(busy_report(tmp_path))
    assert page.title().startswith(NAME)
    expect(page.locator("main b, main script")).to_have_count(0)
    for place in (".masthead", ".note", ".finding", ".legend", "td", ".bartext", ".annotation"):
        expect(page.locator(place, has_text=NAME).first).to_be_visible()
    for title in ("Tightest devices", "Caps", "Plane capacity", "Job capacity", "Events"):
        area = plot_area(page, title)
        page.mouse.move(area["x"] + area["width"] / 4, area["y"] + 12)
        expect(page.get_by_role("img", name=title).locator(".hoverlayer")).to_contain_text(NAME)


def test_a_gap_breaks_the_line(show, tmp_path):
    mean = (
        show(busy_report(tmp_path)).get_by_role("img", name="Site power").locator(".trace").nth(1)
    )
    expect(mean.locator(".js-line")).to_have_count(2)


def test_the_spectrogram_gives_amplitudes_and_says_what_was_not_assessed(show, tmp_path):
    page = show(busy_report(tmp_path))
    spectrogram = page.get_by_role("img", name="Spectrogram")
    expect(spectrogram).to_contain_text("above 0.2 Hz: not assessed")
    expect(page.locator(".heat-key")).to_contain_text("±50 W")
    expect(page.locator("tr", has_text="0.2 to 1 Hz")).to_contain_text("not assessed")
    area = plot_area(page, "Spectrogram")
    page.mouse.move(area["x"] + area["width"] / 4, area["y"] + area["height"] / 2)
    expect(spectrogram.locator(".hoverlayer")).to_contain_text("W near 0.1")


def test_fast_samples_show_as_a_band_round_the_means(show, tmp_path):
    results = [each for s in range(20) for each in (power(s, 500), runs.samples(s, 200, 800))]
    page = show(report(tmp_path, results))
    area = plot_area(page, "Site power")
    page.mouse.move(area["x"] + area["width"] / 2, area["y"] + 50)
    expect(page.locator(".hoverlayer")).to_contain_text("200W to 800W")
    expect(page.locator(".js-fill")).to_be_visible()


def test_zooming_one_panel_zooms_them_all_and_a_double_click_goes_back(show, tmp_path):
    page = show(busy_report(tmp_path))
    area = plot_area(page, "Site power")
    all_span = """([low, high]) => [...document.querySelectorAll(".panel .chart")].every((c) => {
        const [start, end] = c.layout.xaxis.range.map((at) => Date.parse(at) / 1000);
        return low < end - start && end - start < high;
    })"""
    page.mouse.move(area["x"] + area["width"] / 4, area["y"] + 50)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] / 2, area["y"] + 50, steps=4)
    page.mouse.up()
    page.wait_for_function(all_span, arg=[28, 32])
    area = plot_area(page, "Caps")
    # Plotly wants two clicks within 300 ms, which a busy machine cannot promise.
    page.evaluate(
        "document.querySelectorAll('.chart').forEach(c => c._context.doubleClickDelay = 6e4)"
    )
    page.mouse.dblclick(area["x"] + 50, area["y"] + 50)
    page.wait_for_function(all_span, arg=[119, 121])


def test_nothing_overflows_a_phone(show, tmp_path):
    page = show(busy_report(tmp_path), width=360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_single_tick_with_no_limit_job_or_fabric_is_a_dot(show, tmp_path):
    page = show(report(tmp_path, [power(0, 700)]))
    expect(page.locator("h3")).to_have_text(["Site power"])
    expect(page.locator(".point").first).to_be_visible()


def test_a_run_with_no_readings_says_so(show, tmp_path):
    expect(show(report(tmp_path, [])).locator("h1")).to_have_text("No power was measured")


def test_link_counters_alone_show_their_faults_and_no_power(show, tmp_path):
    results = [runs.link_fault(s, s, "e0", "transition", "reported") for s in (10, 50)]
    with ThreadPoolExecutor() as pool:
        page = show(write_report(pool.submit(runs.links_only_run, tmp_path, results).result()))
    expect(page.locator("h1")).to_have_text("2 link faults on e0")
    expect(page.locator("h3")).to_have_text(["Events"])
    expect(page.locator(".bars .point")).to_have_count(2)


def test_the_demo_shows_its_overload_oscillation_and_link_faults(show, tmp_path):
    wattkeep_json("simulate", "demo", "--out", "run", cwd=tmp_path)
    page = show(tmp_path / "run" / "report.html")
    expect(page.locator("header")).to_contain_text("Simulated data")
    panels = ["Site power", "Spectrogram", "Tightest devices", "Caps"]
    panels += ["Plane capacity", "Job capacity", "Events"]
    expect(page.locator("h3")).to_have_text(
        [*panels, "Interim PUE", "Power and heat", "Hottest die"]
    )
    lanes = page.get_by_role("img", name="Events").locator(".ytick")
    expect(lanes).to_have_text(["Dimmer", "Swings", "Links", "Alerts"])
    expect(page.get_by_role("img", name="Spectrum").locator(".js-line")).to_be_visible()


def test_a_comparison_shows_each_policy_and_keeps_names_as_text(show, tmp_path):
    scenario = f"name: '{NAME}'\nsite: row\nduration: 20s\njobs: [{{name: a, share: 1}}]\n"
    (tmp_path / "odd.yaml").write_text(scenario)
    chosen = ("--policy", "none", "--policy", "dimmer", "--runs", 2)
    plot = wattkeep_json("compare", "odd.yaml", *chosen, cwd=tmp_path)["plot"]
    page = show(tmp_path / plot, width=360)
    expect(page.locator(".masthead")).to_contain_text(NAME)
    expect(page.locator("h3")).to_have_text(["Throughput", "Breaker heat", "none", "dimmer"])
    expect(page.get_by_role("img", name="Throughput").locator(".point")).to_have_count(6)
    expect(page.get_by_role("img", name="Load under dimmer").locator(".js-line")).to_have_count(4)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
