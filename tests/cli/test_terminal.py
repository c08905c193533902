import io

from rich.console import Console

from tests.support import runs
from tests.support.runs import oscillation, power, summarise
from wattkeep_cli.output.terminal import print_summary, progress_bar


def printed(summary, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    print_summary(summary, Console(file=file, width=200))
    file.seek(0)
    return file.read()


def test_the_summary_gives_figures_provenance_and_where_the_report_is():
    text = printed(summarise([power(0, 435_400), oscillation(1, 30)], origin="replayed"))
    for words in ("435.4 kW", "0.1 Hz", "open loop", "runs/made/report.html"):
        assert words in text


def test_link_counters_alone_list_their_faults_and_say_nothing_of_dimmer():
    results = [runs.link_fault(s, s, "e0", "transition", "reported") for s in range(1, 13)]
    text = printed(summarise([*results, runs.repairs(60, {"e0": 12})], **runs.LINKS_ONLY))
    assert "12 link faults on e0" in text
    assert "2027-01-15T08:00:01Z  e0  transition; reported\n" in text
    assert "and 2 more" in text
    assert "Repair first: e0" in text
    assert "Dimmer" not in text
    assert "Peak power" not in text


def test_names_are_neither_markup_nor_escape_codes():
    name = "[/bold][red]:fire:\x1b[2J"
    text = printed(summarise([oscillation(1, 30, job=name)], title=name, notes=[name]))
    assert text.count(r"[/bold][red]:fire:\x1b[2J") == 3
    assert "\x1b" not in text


def test_a_terminal_with_ascii_alone_still_gets_the_summary():
    assert "from caf?" in printed(summarise([oscillation(1, 30, job="café")]), "ascii")


def test_progress_goes_to_a_terminal_on_stderr(monkeypatch, capsys):
    monkeypatch.setattr(Console, "is_terminal", True)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar("[/demo]", lambda: 0.42) as on_tick:
        on_tick(0)
    shown = capsys.readouterr()
    assert shown.out == ""
    assert "[/demo]" in shown.err
    assert "42%" in shown.err
