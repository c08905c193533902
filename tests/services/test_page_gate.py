from tests.support.messages import TICK, alert, windows
from wattkeep.services.worker.page_gate import PageGate

OLD = TICK - 100


def pages(*results):
    gate = PageGate(lease_s=20)
    return [
        page for result in results for page in gate.pass_on(result, TICK) if page.KEY == ("id",)
    ]


def test_a_fresh_alert_pages_at_once():
    assert pages(alert(), windows("a"), alert(end=TICK)) == [alert(), alert(end=TICK)]


def test_an_alert_that_began_and_ended_in_a_backlog_never_pages():
    assert pages(alert(tick=OLD), alert(tick=OLD + 9, end=OLD), windows("a")) == []
    assert pages(alert(tick=OLD), alert(end=TICK)) == []
    assert pages(alert(tick=OLD), windows("a"), alert(tick=OLD + 9, end=OLD)) == []


def test_an_alert_from_a_backlog_pages_once_if_it_still_stands():
    gate, standing = PageGate(lease_s=20), alert(tick=OLD)
    assert gate.pass_on(standing, TICK) == []
    assert gate.pass_on(windows("a", OLD + 1), TICK + 5) == []
    assert gate.pass_on(total := windows("a"), TICK + 5) == [standing, total]
    assert gate.pass_on(total, TICK + 6) == [total]


def test_whoever_was_paged_hears_of_the_end_however_late():
    gate, end = PageGate(lease_s=20), alert(tick=TICK + 5, end=TICK + 5)
    gate.pass_on(alert(), TICK)
    assert gate.pass_on(end, TICK + 1000) == [end]
