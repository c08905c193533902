"""Files of ports, as far as their frames."""

import re
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.gateways import SITE, T0
from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.ports.reading import read_ports
from wattkeep.ingest.mapping import ports as vocabulary
from wattkeep.ingest.sources.files.finding import find_files
from wattkeep.ingest.sources.files.port_trace import PortTrace
from wattkeep.model.errors import InputError
from wattkeep.model.messages.frames import Counter, PortState

DOWNS, ERRORS, RESETS = Counter.DOWNS, Counter.ERRORS, Counter.RESETS


def read(folder, content, site=None, names=None, **options):
    (folder / "n1.txt").write_text(content)
    log = read_ports(find_files([folder / "n1.txt"]), ReadOptions(**options), lambda _: None)
    return log and PortTrace(log, site, names)


def counts(trace):
    return [
        (trace.site.networks[frame.network].link_name(link), counter, rise)
        for _, frames in trace.frames()
        for frame in frames
        if (found := frame.counts)
        for link, counter, rise in zip(found.link, found.counter, found.rise, strict=True)
    ]


def states(trace):
    return [
        (tick - T0, state)
        for tick, (frame,) in trace.frames()
        for state in (frame.states.state if frame.states else ())
    ]


def samples(line, *values):
    return "".join(f"{line.replace('%', str(v))} {T0 + 10 * i}000\n" for i, v in enumerate(values))


@pytest.mark.parametrize(
    ("line", "name", "counter"),
    [
        ("ethtool,host=a,interface=e0 link_down_events_phy=%i", "a/e0", DOWNS),
        ("ethtool,host=a,interface=e0 rx_crc_errors_phy=%i,rx_errors=%i", "a/e0", ERRORS),
        ("net,host=a,interface=e0 err_in=%i,bytes_recv=%i", "a/e0", ERRORS),
        ("infiniband,host=a,device=ib,port=1 link_error_recovery=%i", "a/ib/1", ERRORS),
        ('node_infiniband_link_downed_total{device="ib",port="1"} %', "n1/ib/1", DOWNS),
        ('node_infiniband_port_errors_received_total{device="ib",port="1"} %', "n1/ib/1", ERRORS),
        ('node_ethtool_received_crc_errors_phy{instance="a:9100",device="e0"} %', "a/e0", ERRORS),
        ('node_network_carrier_changes_total{device="e0"} %', "n1/e0", Counter.TRANSITIONS),
    ],
)
def test_each_collector_s_counter_gives_its_rise(tmp_path, line, name, counter):
    assert counts(read(tmp_path, samples(line, 3, 3, 5))) == [(name, counter, 2)]


@pytest.mark.parametrize(
    "field", ["rx_corrected_bits_phy", "np_ecn_marked_roce_packets", "packet_seq_err"]
)
def test_what_is_not_the_link_s_own_doing_is_noted_and_not_counted(tmp_path, field):
    trace = read(tmp_path, samples(f"ethtool,host=a,interface=e0 {field}=%i", 0, 4000, 9000))
    assert counts(trace) == []
    assert f"{field} rose by 9,000" in trace.describe()["notes"][0]


def test_a_wrap_is_a_small_rise_and_another_fall_a_reset(tmp_path):
    trace = read(tmp_path, samples("net,host=a,interface=e0 err_in=%i", 2**32 - 2, 5, 1))
    assert counts(trace) == [("a/e0", ERRORS, 7), ("a/e0", RESETS, 1)]


@pytest.mark.parametrize(
    ("line", "values"),
    [
        (
            "ethtool,host=a,interface=e0 %",
            [f"link={a},interface_up={b}" for a, b in ("11", "01", "00")],
        ),
        (
            "ifs,host=a,ifName=e0 %",
            [f"ifAdminStatus={a},ifOperStatus={b}" for a, b in ("11", "17", "22")],
        ),
        ('nic_port,port=a/e0 up="%"', ["4: ACTIVE", "lowerLayerDown", "im-state-admin-down"]),
    ],
)
def test_a_port_that_is_switched_off_is_told_from_one_that_fell(tmp_path, line, values):
    found = states(read(tmp_path, samples(line, *values)))
    assert found == [(0, PortState.UP), (10, PortState.DOWN), (20, PortState.ADMIN_DOWN)]


def test_frames_come_each_second_after_news_and_a_long_gap_is_jumped(tmp_path):
    rows = [(0, 4), (100, 4), (200, 1), (10**7, 1)]
    line = 'node_infiniband_state_id{{device="ib",port="1"}} {} {}000\n'.format
    trace = read(tmp_path, "".join(line(state, T0 + at) for at, state in rows))
    ticks = [tick - T0 for tick, _ in trace.frames()]
    assert states(trace) == [(0, PortState.UP), (200, PortState.DOWN)]
    assert {*range(16), *range(200, 216)} <= set(ticks)
    assert all(0 < b - a <= 10 for a, b in pairwise(ticks[:-1]))
    assert (ticks[-1], len(ticks) < 500) == (10**7, True)


def test_rows_out_of_order_repeated_or_cut_short_are_no_reset(tmp_path):
    rows = (
        "time,port,crc-errors\n20,e0,1200\n10,e0,1200\ntime,port,crc-errors\n10,e0,1200\n30,e0,12"
    )
    trace = read(tmp_path, rows)
    assert counts(trace) == []
    assert set(trace.describe()["input"]["skipped_by_reason"]) == {
        "repeated header",
        "last line cut short",
    }


def test_ethtool_snapshots_need_their_interval(tmp_path):
    text = "".join(f"NIC statistics:\n  rx_bytes: 9\n  link_down_events_phy: {n}\n" for n in (3, 4))
    with pytest.raises(InputError, match=r"n1\.txt:6: .* like --interval"):
        read(tmp_path, text)
    assert counts(read(tmp_path, text, interval_s=5)) == [("n1", DOWNS, 1)]


def test_a_site_s_links_keep_their_places_and_other_ports_are_loose(tmp_path):
    names = ["n2/nic0/plane1", "n1/e0", "net/plane1/t0-0/t1-7", "net/plane0/t0-1/t1-7"]
    rows = "".join(f"{10 * n},{name},{n}\n" for name in names for n in (1, 2))
    trace = read(tmp_path, "time,port,downs\n" + rows, SITE, {"n1/e0": "n1/nic1/plane0"})
    assert [name for name, _, _ in counts(trace)] == [
        "r1/nic1/plane0",
        "r1/nic2/plane1",
        "net/plane1/t0-0/t1-7",
        "n1/net/plane0/t0-1/t1-7",
    ]
    assert (trace.site.domains, [each.loose for each in trace.site.networks]) == (0, [False, True])


def test_the_manual_lists_exactly_the_names_that_are_read():
    page = (Path(__file__).parents[3] / "docs/reference/input-formats.md").read_text()
    table = page.partition("| read as |")[2].partition("\n\n")[0]
    listed = {vocabulary.plain(name) for name in re.findall("`(.+?)`", table)}
    assert listed == set(vocabulary.known_meanings(True))


SOUND = [
    "time,host,port,state,link_downed\n10,a,e0,up,3\n20,a,e0,down,255\n",
    samples("infiniband,host=a,device=ib,port=1 link_downed=%i", 3, 4),
    samples('node_network_up{device="e0"} %', 1, 0),
    "NIC statistics:\n  rx_bytes: 9\n  link_down_events_phy: 3\n",
]
DAMAGE = st.text(max_size=4) | st.sampled_from(
    [",", '"', "\n", " ", "-1", "1e999", "nan", "9" * 400, "port", "\t", *SOUND]
)


@given(st.sampled_from(SOUND), st.lists(st.tuples(st.integers(0, 140), st.integers(0, 9), DAMAGE)))
def test_any_input_gives_frames_in_order_or_an_error_that_names_the_file(tmp_path, text, edits):
    for at, cut, put in edits[:4]:
        text = text[:at] + put + text[at + cut :]
    try:
        trace = read(tmp_path, text)
    except InputError as error:
        refusal = str(error)
    else:
        refusal = None
    if refusal:
        assert re.search(r"n1\.txt:\d+: .+; ", refusal)
    elif trace:
        ticks = [tick for tick, _ in trace.frames()]
        assert ticks == sorted(set(ticks))
        assert trace.describe()["input"]["readings"] > 0
