import pytest

from tests.sinks.compliance.records import NAME, failing
from tests.sinks.report.test_page import browser, show  # noqa: F401 (fixtures)
from wattkeep_sinks.views.compliance.page import write_files


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Made before the browser starts, because both need the event loop."""
    folder = tmp_path_factory.mktemp("compliance")
    return write_files(failing(folder), folder)[0]


def test_the_page_shows_verdicts_plots_and_caveats_offline(path, show):  # noqa: F811
    page = show(path)

    words = page.inner_text("main")
    for expected in ("Fails the lipa", NAME, "is an example", "Simulated", "12.5 kWh, 3.10%"):
        assert expected in words
    assert page.locator(".js-plotly-plot").count() == 5
    assert page.locator("main b").count() == 0
