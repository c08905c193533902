import json
import math

import pytest

from wattkeep.ingest.inventory.faults.reading import read_fault_log
from wattkeep.model.errors import InputError

HOUR_S = 3600


def read(tmp_path, text, **options):
    (path := tmp_path / "log").write_text(text)
    return read_fault_log(path, **options)


def hours(log):
    return sorted((each.node, each.start_s / HOUR_S, each.end_s / HOUR_S) for each in log.faults)


def events(*rows):
    keys = "node_id", "event_time", "event_type"
    made = [dict(zip(keys, (node, at, f"fault_{kind}"), strict=True)) for node, at, kind in rows]
    return "[\n" + ",\n".join(map(json.dumps, made)) + "\n]"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("node,start,end\na,0h,6h\nb,0.5d,1d", {}),
        ("node,start,end\na,0,0.25\nb,0.5,1", {"unit": "d"}),
        ("Faults\n\nHost;End (days);Start (days)\nb;1;0,5\na;0,25;0\n", {}),
        ("node,start,end\na,1767225600,1767247200\nb,1767268800,1767312000", {}),
        ("node,start,end\nb,2026-03-01T13:00+01:00,2026-03-02\na,2026-03-01,2026-03-01 06:00", {}),
        (events(("b", 1, "end"), ("a", 0, "start"), ("a", 0.25, "end"), ("b", 0.5, "start")), {}),
    ],
    ids=["units", "flag", "spreadsheet", "unix", "dates", "json"],
)
def test_each_spelling_gives_the_same_faults(tmp_path, text, options):
    log = read(tmp_path, text, **options)
    assert (hours(log), log.span_s) == ([("a", 0, 6), ("b", 12, 24)], 24 * HOUR_S)


def test_a_log_of_many_years_still_counts_from_its_start(tmp_path):
    assert hours(read(tmp_path, "node,start,end\na,1d,2000d")) == [("a", 24, 48_000)]


def test_a_zone_puts_the_night_when_clocks_change_right(tmp_path):
    text = "node,start,end\na,2026-03-29 01:00,2026-03-29 04:00"
    assert hours(read(tmp_path, text, tz="Europe/Paris")) == [("a", 0, 2)]


def test_unmatched_events_are_open_faults_or_left_out_and_all_are_told(tmp_path):
    rows = ("a", 1, "end"), ("a", 2, "end"), ("b", 2, "start"), ("c", 3, "end"), ("c", 3, "start")
    log = read(tmp_path, events(*rows))
    assert hours(log) == [("a", -math.inf, 24), ("b", 48, math.inf), ("c", 72, 72)]
    assert [note.rpartition(" ")[2] for note in log.notes[1:]] == ["2.", "4.", "3."]


def test_an_empty_cell_is_an_open_fault(tmp_path):
    log = read(tmp_path, "node,start,end\na,,1h\nb,2h,")
    assert hours(log) == [("a", -math.inf, 1), ("b", 2, math.inf)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "log:1: there is no header"),
        ("node,start\na,1h", 'log:1: no column is "end"'),
        ("node,host,start,end\na,a,1h,2h", 'log:1: "node" and "host" could both be the node'),
        ("node,start,end\n", "log:1: no fault stands under the header"),
        ("node,start,end\na,1,2", 'log:2: "1" has no unit; .*--time-unit'),
        ("node,start,end\na,1h,2h\nb,2h,1h", 'log:3: the end "1h" comes before the start "2h"'),
        ("node,start,end\na,1h,soon", 'log:2: "soon" is not a time'),
        ("node,start,end\na,-1h,2h", 'log:2: "-1h" is not a time'),
        ("node,start,end\na,10:00:00,11:00:00", 'log:2: "10:00:00" is not a time'),
        ("node,start,end\na,1h,2026-03-01", "log:2: .* do not count from the same moment"),
        ("node,start,end\na,01/02/2026,03/02/2026", "log:2: .*--date-order"),
        ("node,start,end\n,1h,2h", "log:2: the fault has no node"),
        ("node,start,end\na,,", "log:2: the fault has neither"),
        ("[]", "log:1: there are no events"),
        ('[\n{"node_id": "a"}]', "log:2: an event has no event_time"),
        (events(("a", 1, "start"), ("a", 2, "ends")), 'log:3: .*did you mean "fault_end"'),
        (events(("a", math.nan, "start")), 'log:2: "nan" is not a time'),
        (events(("a", 1, "start"))[:-5], "log:2: invalid JSON"),
    ],
    ids=range(18),
)
def test_bad_input_is_refused_with_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_json_under_a_comment_is_read(tmp_path):
    log = read(tmp_path, "// saved\n" + events(("a", 1, "start"), ("a", 2, "end")))
    assert hours(log) == [("a", 24, 48)]
