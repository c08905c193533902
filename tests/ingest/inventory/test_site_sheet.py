import csv
import io
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.support.outside import ROOT
from wattkeep.ingest.inventory.sites.ratings import Supply
from wattkeep.ingest.inventory.sites.site_sheet import read_site_sheet
from wattkeep.ingest.inventory.sites.site_yaml import site_yaml
from wattkeep.model.errors import InputError
from wattkeep.schema.site.loading import load_site

DEVICES = """\
name,level,parent,second feed,rating (kW),hosts
Zürich,MSB,,,1250.5,
sb-1,Switchboard,Zürich,,800,
rpp-3a,Panel,sb-1,,190,
rpp-3b,Panel,sb-1,,190,
r1,rack,rpp-3a,rpp-3b,,gpu[01-09]
r2,rack,rpp-3a,rpp-3b,,gpu[10-18]
"""
RACKS = """\
Rack,Hosts,Panel A,Panel B,Panel kW,Switchboard,SB rating,Main switchboard,MSB rating [MW]
r1,gpu[01-09],rpp-3a,rpp-3b,190,sb-1,800 kW,Zürich,1.2505
r2,gpu[10-18],rpp-3a,rpp-3b,190,sb-1,800 kW,Zürich,1.2505
"""
MERGED = """\
MSB,kW,SB,kW,RPP,kW,Rack,Nodes
Zürich,1250.5,sb-1,800,rpp-3a + rpp-3b,190,r1,gpu[01-09]
,,,,,,r2,gpu[10-18]
Total,1250.5,,800,,380,,
"""
WIRING = [
    ("Zürich", (), 1_250_500),
    ("sb-1", ("Zürich",), 800_000),
    ("rpp-3a", ("sb-1",), 190_000),
    ("rpp-3b", ("sb-1",), 190_000),
    ("r1", ("rpp-3a", "rpp-3b"), 66_000),
    ("r2", ("rpp-3a", "rpp-3b"), 66_000),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("sheets") / "racks.csv"

    def read(text, encoding="utf-8", **options):
        path.write_bytes(text.encode(encoding, "replace"))
        return read_site_sheet(path, **options)

    return read


def wiring(sheet):
    return [(each.name, each.feeds, each.rating_w) for each in sheet.site.tree.devices]


def mistakes(read, text):
    with pytest.raises(InputError) as caught:
        read(text)
    return [line.partition("racks.csv:")[2] for line in str(caught.value).splitlines()]


def panel(columns, cells):
    blanks = "," * columns.count(",")
    return f"name,parent,kW,{columns}\nmsb,,900,{blanks}\nrpp,msb,,{cells}\nrack,rpp,,{blanks}\n"


@pytest.mark.parametrize("text", [DEVICES, RACKS, MERGED], ids=["devices", "racks", "merged"])
@pytest.mark.parametrize(
    ("separator", "mark", "encoding"),
    [(",", ".", "utf-8-sig"), (";", ",", "cp1252"), ("\t", ".", "utf-16"), ("|", ".", "utf-8")],
)
def test_every_shape_gives_the_same_site_however_it_is_saved(read, text, separator, mark, encoding):
    header, rows = text.replace(",", separator).replace(".", mark).split("\n", 1)
    saved = f'Hall 3, "power\n\n{header.upper()}\n{rows}# checked in May\n'.replace("\n", "\r\n")

    sheet = read(saved, encoding)

    assert wiring(sheet) == WIRING
    assert (len(sheet.site.hosts), sheet.site.hosts["gpu10"]) == (18, "r2")


@pytest.mark.parametrize(
    "text",
    [
        panel("volts,amps,phases", "230,32,3"),
        panel("a", "").replace("msb,,\n", 'msb,"230 V, 32 A, three-phase",\n'),
    ],
)
def test_230_v_three_phase_is_asked_about_and_never_guessed(read, text):
    (message,) = mistakes(read, text)

    assert re.match(r"3: .*12\.7 kVA .* line-to-line .* 22\.1 kVA .* line-to-neutral", message)
    assert '"voltage type", or with --voltage' in message
    assert wiring(read(text, supply=Supply("line-to-line")))[1][2] == 12_748
    assert wiring(read(text, supply=Supply("line-to-neutral")))[1][2] == 22_080


@pytest.mark.parametrize(
    ("columns", "cells", "rating_w"),
    [
        ("Voltage (V),Current (A),Phase", "230,32,single", 7_360),
        ("volts,amps,phases,voltage type", "230,32,3,L-N", 22_080),
        ("Voltage (L-L),amps,phases", "230,32,3ph", 12_748),
        ("volts,amps,phases", "230 V line-to-neutral,32 A,3", 22_080),
        ("volts,amps,phases", "415Y/240,100,3", 72_000),
        ("volts,Breaker (A),phases,PF,Derating", "400,100,3,0.9,80%", 49_883),
        ("volts,amps,phases", "0.48 kV,100,3", 83_138),
    ],
)
def test_volts_and_amps_give_watts(read, columns, cells, rating_w):
    assert wiring(read(panel(columns, cells)))[1][2] == rating_w


def test_kva_needs_a_power_factor_and_is_asked_about_once(read):
    text = DEVICES.replace("kW", "kVA")

    (message,) = mistakes(read, text)

    assert re.match(r"2: .*kVA is not real power.*--power-factor \(also on 3 more lines", message)
    assert wiring(read(text, supply=Supply(power_factor=0.9, derating=0.8)))[1][2] == 576_000


@pytest.mark.parametrize("cell", ["1250", '"1,250.0"', '"1.250,0"', "1 250", '"1,250"', "1.25 MW"])
def test_thousands_are_read_with_any_mark(read, cell):
    text = DEVICES.replace("1250.5", cell).replace("800", "800.5")

    assert wiring(read(text))[0][2] == 1_250_000


def test_every_mistake_comes_at_once_with_the_sheets_own_line(read):
    text = "Title\n\n" + DEVICES.replace("800", "lots").replace("rpp-3b,Panel", "rpp-3b,pannel")
    text += "r3,rack,rpp-3aa,,,gpu18\n"

    assert mistakes(read, text) == [
        '5: rating (kW): "lots" is not a number',
        '7: level "pannel" is unknown; did you mean "panel"?',
        '10: host "gpu18" is already in rack "r2"; a host stands in one rack',
        '10: parent "rpp-3aa" is unknown; did you mean "rpp-3a"?',
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: found no header"),
        ("PK\x03\x04", "1: this is a zip archive or a spreadsheet"),
        (DEVICES.partition("\n")[0], "1: no device stands under the header"),
        ("rack,panel\nr1,p1", "1: no column names the MSB"),
        (DEVICES.replace(" (kW)", ""), "2: rating: the unit is not given"),
        (DEVICES.replace("1250.5", '"1,250"'), '2: .*"1,250" may be 1250 or a little over 1'),
        (DEVICES.replace("hosts", "Capacity kW"), '1: "Capacity kW" gives the same as'),
        (DEVICES.replace("sb-1,S", '"sb-1,S'), "3: a quote opens here"),
        (DEVICES + "r3,rack,rpp-3a,,,a,b\n", "8: 7 cells stand under 6 columns"),
        (RACKS.replace("800", "810", 1), '3: "sb-1" has the rating "800kW" here, but "810kW" on'),
        (RACKS + "Updated by Ann\n", '4: "Updated by Ann" stands alone'),
        (panel("amps", "32"), '3: amps alone give no power; fill in "volts" and "phases"'),
        (panel("v,a,ph,derating", "400,32,3,20%"), "3: derating: .* not between 50% and 100%"),
        ("name,parent,kW\nmain,,90\nx,main,50\n", '3: the level of "x" cannot be told'),
    ],
)
def test_one_mistake_gets_one_message(read, text, message):
    (found,) = mistakes(read, text)

    assert re.match(message, found)


def test_a_second_panel_keeps_the_parent_that_another_row_gives_it(read):
    text = (
        "rack,panel,second panel,panel kW,sb,sb kW,msb,msb kW,building,building kW\n"
        "r1,p1,p2,100,s1,500,m,900,north,800\nr2,p2,p1,120,s2,500,m,900,north,800\n"
    )

    sheet = read(text)

    assert wiring(sheet)[3:5] == [("p1", ("s1",), 100_000), ("p2", ("s2",), 120_000)]
    assert [(each.name, each.limit_w) for each in sheet.site.buildings] == [("north", 800_000)]


def test_what_is_assumed_or_left_out_is_said(read):
    notes = "\n".join(read(MERGED.replace("Nodes", "Peak load last year")).notes)

    for words in ("line 4 is a total", "from the row above", "catalina", '"Peak load last year"'):
        assert words in notes


NAMES = st.sampled_from(["no", "007", "a: b", "=cmd()", "null", "~", "1:30", "#1", "*a", "'", "<<"])


@given(
    st.lists(
        NAMES | st.text(min_size=1).map("n{}.".format).filter(str.isprintable),
        min_size=3,
        max_size=3,
        unique=True,
    )
)
def test_the_yaml_loads_to_the_same_site_whatever_the_names(read, tmp_path_factory, names):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "named.yaml"
    rows = [[names[0], "msb", "", "100.5"], [names[1], "rack", names[0], ""]]
    csv.writer(text).writerows([["name", "level", "parent", "kW"], *rows])
    sheet = read(text.getvalue(), name=names[2])

    path.write_text(site_yaml(sheet.content, path.parent), encoding="utf-8")

    site = load_site(path)
    assert (site.name, site.tree.devices) == (names[2], sheet.site.tree.devices)
    assert [each["name"] for each in yaml.safe_load(path.read_bytes())["devices"]] == names[:2]


@given(
    st.sampled_from([DEVICES, RACKS, MERGED, panel("volts,amps,phases,pf", "400,32,3,1"), ""]),
    st.lists(
        st.tuples(st.integers(0, 300), st.integers(0, 9), st.text(';,."[]-09 \n') | st.text()),
        max_size=4,
    ),
)
def test_any_sheet_gives_a_site_or_a_message_with_a_line(read, text, edits):
    for at, length, new in edits:
        text = text[:at] + new + text[at + length :]
    try:
        racks, message = len(read(text).site.tree.racks), None
    except InputError as error:
        racks, message = 0, str(error)

    assert racks or re.search(r"racks\.csv:\d+: ", message)


def test_the_manuals_sheets_are_one_site(read):
    sheets = re.findall(
        r"```csv\n(.*?)```", (ROOT / "docs/guides/describe-a-site.md").read_text(), re.DOTALL
    )

    by_device, by_rack = (read(text).site for text in sheets)

    assert (by_device.tree.devices, by_device.hosts) == (by_rack.tree.devices, by_rack.hosts)


def test_names_that_look_the_same_are_one_device(read):
    text = DEVICES.replace("Zürich", "Zu\u0308rich\xa01", 1).replace("Zürich", "Zürich  1")

    assert wiring(read(text))[1] == ("sb-1", ("Zürich 1",), 800_000)


def test_a_missing_rating_points_to_the_columns_that_were_not_understood(read):
    first, *_ = mistakes(read, DEVICES.replace("rating (kW)", "Leistung"))

    assert first.startswith('1: no column gives ratings; if one of "Leistung" does')


def test_a_message_spells_out_the_escape_codes_of_a_cell(read):
    assert mistakes(read, DEVICES.replace("800", "\x1b[2J")) == [
        r'3: rating (kW): "\x1b[2J" is not a number'
    ]
