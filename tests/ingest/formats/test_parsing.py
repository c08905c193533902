import json
import math
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, Gauge, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from tests.ingest.traces import NOON
from wattkeep.ingest.formats.metrics.parsing import Metric, parse_message, parse_prometheus

NOON_MS = NOON * 1000
POINT = {"name": "psu", "tags": {"rack": "r1"}, "fields": {"watts": 700.5}, "timestamp": NOON}


@pytest.mark.parametrize(
    "payload",
    [
        *(f"psu,rack=r1 watts=700.5 {NOON * 10**digits}" for digits in (0, 3, 6, 9)),
        f"\ufeff# a comment\r\npsu,rack=r1 watts=700.5 {NOON}\r\n\r\n",
        json.dumps(POINT),
        json.dumps([POINT], indent=2),
        json.dumps({"metrics": [POINT]}),
        json.dumps(POINT | {"timestamp": "2026-03-17T13:00:00+01:00"}),
    ],
)
def test_every_spelling_of_a_point_gives_the_same_metric(payload):
    expected = Metric("psu", {"rack": "r1"}, {"watts": 700.5}, NOON_MS)
    assert parse_message(payload.encode()) == [expected]


def test_a_message_may_hold_json_lines():
    assert len(parse_message(f"{json.dumps(POINT)}\n{json.dumps(POINT)}\n".encode())) == 2


def test_a_flat_object_has_its_text_and_its_numbered_ids_as_tags():
    entry = {"ts": NOON + 0.25, "host": "n1", "gpu": 3, "power": {"draw": 70, "limit": None}}
    (metric,) = parse_message(json.dumps(entry).encode())
    assert (metric.tags, metric.time_ms) == ({"host": "n1", "gpu": "3"}, NOON_MS + 250)
    assert metric.fields["power.draw"] == 70
    assert math.isnan(metric.fields["power.limit"])


def test_a_scrape_keeps_escapes_and_braces_in_labels_and_both_kinds_of_timestamp():
    text = (
        "# HELP p_watts Power.\n"
        f'p_watts{{job="a \\"b\\" }},\\\\\\n", x="",}} 1.5e2 {NOON_MS}\n'
        f'p_watts +Inf {NOON}.5 # {{trace="1"}} 1\n'
    )
    assert parse_message(text.encode()) == [
        Metric("p_watts", {"job": 'a "b" },\\\n', "x": ""}, {"value": 150}, NOON_MS),
        Metric("p_watts", {}, {"value": math.inf}, NOON_MS + 500),
    ]


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b" \n", "empty"),
        (b"\xff\xfe", "not UTF-8"),
        (b"psu watts=", "not line protocol"),
        (b'{"a": 1,\n "b": }', "invalid JSON at line 2, column 7"),
        (b"[1]", "not a JSON object"),
        (b'{"time": "noon", "watts": 1}', "'noon' is not a Unix or ISO 8601 time"),
        (b"psu watts=1 99999999999", "not a Unix"),
        (b"[" * 100_000, "nested more than 100"),
        (b'{"a":' * 101 + b"1" + b"}" * 101, "nested more than 100"),
        (b'a{b="c"} 1\na{b=c} 1', "line 2: 'b=c' is not a label"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_message_is_refused_with_its_cause(payload, cause):
    with pytest.raises(ValueError, match=cause):
        parse_message(payload)


@given(st.dictionaries(st.from_regex(r"[a-z_]{1,5}", fullmatch=True), st.text(), max_size=4))
def test_any_label_survives_prometheus_s_escaping(labels):
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
    written = ",".join(f'{key}="{value.translate(escapes)}"' for key, value in labels.items())
    assert parse_prometheus(f"up{{{written}}} 1")[0].tags == labels


@given(st.binary() | st.text('ab=, "\\{}[]:1.ie-\n#').map(str.encode))
def test_any_message_gives_metrics_or_a_value_error(payload):
    with suppress(ValueError):
        assert all(isinstance(metric, Metric) for metric in parse_message(payload))


@given(
    st.dictionaries(st.from_regex(r"[a-z]{1,5}", fullmatch=True), st.text(max_size=8), max_size=4),
    st.floats(allow_nan=False),
)
def test_prometheus_text_is_read_as_the_official_client_reads_it(labels, value):
    registry = CollectorRegistry()
    gauge = Gauge("draw_watts", "", [f"x{name}" for name in labels], registry=registry)
    (gauge.labels(*labels.values()) if labels else gauge).set(value)
    scrape = generate_latest(registry).decode()

    (ours,), (family,) = parse_prometheus(scrape), text_string_to_metric_families(scrape)

    assert (ours.name, ours.tags, ours.fields["value"]) == family.samples[0][:3]
