"""`take_many` against its slow twin, `take` on each message in turn."""

from dataclasses import replace
from decimal import Decimal
from unittest.mock import patch

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.support.gateways import SITE, T0
from wattkeep.ingest.mapping import mapper as mapping
from wattkeep.ingest.sources.live import bulk, intake
from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.ingest.sources.live.sealer import Sealer
from wattkeep.ingest.sources.live.shapes import cut
from wattkeep.model.messages.frames import Origin
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.tree import build_tree
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings import Settings
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.gateway.intake import GatewayIntake
from wattkeep.wire.codec import encode

GROWN = replace(SITE, tree=build_tree([*SITE.tree.devices, Device("rpp", Level.RPP, ("msb",))]))
CONFIG = GatewayConfig.model_validate(
    {
        "names": {"main board=1": "msb"},
        "rules": [
            {"metric": "modbus", "field": "p", "reads": "power", "device": "r1", "unit": "kW"}
        ],
    }
)
# V is a value, and @ a time.
USUAL = [
    "meter,device=msb power_w=V @\n",
    r"meter,device=main\ board\=1 power_w=V @",
    "modbus p=V,q=-V @",
    "psu,rack=r1,psu=1 power_w=V,ok=true @",
    "psu,rack=r1,psu=2 ok=V @",
    "gpu,host=n1,gpu=0 power_w=V @",
    "gpu,host=n1,gpu=0,hpc_job=a power_w=V @",
    "gpu,host=n1,gpu=0,hpc_job=b power_w=V @",
    "gpu,host=n2,gpu=1 power_w=V,power_limit_w=V,throttle=4i @",
    "nic_port,port=n1/nic0/plane1 up=true,errors=Vi @",
    "DCGM_FI_DEV_SM_CLOCK,Hostname=n2,gpu=0 gauge=V @",
    "cpu,host=n1 usage=V @",
    '{"fields":{"power_w":V},"name":"meter","tags":{"device":"r1"},"timestamp":@}\n',
    '{"name": "gpu", "tags": {"host": "n1", "gpu": "1"}, "time": @, "fields": {"power_w": V}}',
]
ODD = [
    "meter,device=msb power_w=V",
    "meter,device=msb power_w=-V @",
    "meter,device=msb power_w=V -@",
    "meter,device=msb power_w=Ve0 @",
    "meter,device=msb power_w=V. @ ",
    "meter,device=msb power_w=Vu  @\r\n",
    "meter,device=msb power_w=V,power_w=V @",
    'meter,device=msb power_w="V kW" @',
    'meter,device=msb note="a=V b",power_w=V @',
    "meter,device=msb volts=V @",
    "meter,device=rpp power_w=V @",
    "meter,device=msb power_w=V @\nmeter,device=r1 power_w=V @\n",
    "# V\nmeter,device=msb power_w=V @",
    " meter,device=msb power_w=V @",
    "meter,device=msb power_w=\udcfe @",
    "meter,device=msb power_w=V @\udcff",
    r"gpu,note=a\ b,host=n2,gpu=V power_w=V @",
    "wattkeep_tick,part=a parts=1i @",
    "wattkeep_job,rack=r1,job=a gpus=2i,job_gpus=Vi @",
    'wattkeep_agent,host=n1,problem=drift detail="found V W" @',
    'meter_power_watts{device="r1"} V @',
    '{"device":"msb","power_w":V,"ts":@}',
    '{"host":"n2","gpu":V,"power_w":V,"ts":@}',
    '{"device":"msb","power_w":V,"most":Infinity,"ts":@}',
    '{"device":"msb","power_w":V,"note":null,"ts":@e0}',
    '{"name":"psu","tags":{"rack":"r1","psu":"2"},"fields":{"ok":V},"timestamp":@}',
    '[{"device":"msb","power_w":V,"ts":@}]',
    "",
]
ODD_VALUES = (
    "0 1 1.0 00 07 0.5 .5 5. 1.2.3 1..2 1/2 -3 -0 1e3 5i 5.5i t false NaN null 2147483632 99999999"
)
VALUES = st.one_of(
    st.floats(0, 900).map(lambda each: f"{each:.2f}"),
    st.floats(0.001, 900).map(str),
    st.integers(0, 900).map(str),
    st.sampled_from([*ODD_VALUES.split(), "9" * 19, "8" * 19, "1" * 400, "0." + "3" * 18, ""]),
)
# From the present in ms, and the parts of a ms in which it is written; or else as it stands.
TIMES = st.one_of(
    st.tuples(st.integers(-900, 900), st.sampled_from([0.001, 1, 1000, 10**6, 10**6])),
    st.tuples(st.sampled_from([0, -5000, 10_000, 10_001, 10**11]), st.just(10**6)),
    st.sampled_from(["0", "5", f"{T0}.5", f"0{T0}", f"{T0}002999999", "8" * 19, "9" * 20]),
)
SAMPLES = st.lists(st.tuples(st.integers(0, 4), VALUES, VALUES, TIMES), min_size=1, max_size=12)
ORIGINS = st.sampled_from([None] * 6 + list(Origin))


def fill(template, one, other, time, now_s):
    if not isinstance(time, str):
        time = str(int((round(now_s * 1000) + time[0]) * time[1]))
    head, *rest = template.replace("@", time).replace("=V", "=\0").replace("V ", "\0 ").split("\0")
    text = head + "".join(f"{(one, other)[i % 2]}{part}" for i, part in enumerate(rest))
    text = text.replace(":V", f":{one}").replace(": V", f": {one}").replace("-V", f"-{other}")
    return text.replace("# V", f"# {other}").encode(errors="surrogateescape")


def outcome(batches, in_bulk, reload_at=None):
    """All that can be seen from outside, and each reading in the order in which it was added."""
    gateway, seen, add = GatewayIntake(SiteConfig(SITE, Settings()), CONFIG), [], Sealer.add

    def spy(sealer, rows, wall_s):
        seen.append([column.tolist() for column in rows])
        return add(sealer, rows, wall_s)

    with patch.object(Sealer, "add", spy), patch.object(intake, "_FEWEST_IN_BULK", 1):
        for number, (now_s, origin, payloads) in enumerate(batches):
            if number == reload_at:
                gateway.reload(int(now_s) + 1, SiteConfig(GROWN, Settings()))
            arrived_ms = [round(now_s * 1000) + i for i in range(len(payloads))]
            if in_bulk:
                seen.append(gateway.take_many(payloads, origin, arrived_ms, now_s))
            else:
                pairs = zip(payloads, arrived_ms, strict=True)
                reasons = [gateway.take(each, origin, ms, now_s) for each, ms in pairs]
                seen.append({i: each for i, each in enumerate(reasons) if each})
            seen += [encode(frame) for tick in gateway.seal(now_s) for frame in tick]
        seen += [encode(frame) for tick in gateway.seal(now_s + 4) for frame in tick]
    return seen, gateway.counts


@seed(13)
@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(USUAL) | st.sampled_from(ODD), min_size=5, max_size=5),
    st.sampled_from(Origin),
    st.lists(st.tuples(ORIGINS, SAMPLES), min_size=1, max_size=5),
    st.none() | st.integers(0, 5),
)
def test_messages_in_bulk_give_the_same_frames_counts_and_refusals(kinds, usual, drawn, reload_at):
    sound = [(None, [(i, "1", "1", (0, 1)) for i in range(len(kinds))])] * 3
    batches = []
    for number, (origin, samples) in enumerate(sound + drawn):
        now_s = T0 + 0.75 * number
        payloads = [fill(kinds[kind], *rest, now_s) for kind, *rest in samples]
        batches.append((now_s, origin or usual, payloads))
    assert outcome(batches, True, reload_at) == outcome(batches, False, reload_at)


@pytest.mark.parametrize("template", USUAL + ODD)
def test_every_odd_value_and_time_is_read_alike_in_a_known_shape(template):
    times = [(0, 10**6), (0, 0.001), (10_001, 1), f"{T0}.5", f"{T0}002999999", "8" * 19]
    values = [*ODD_VALUES.split(), "690.1199999999999", "690.12000000000005", "9" * 19, ""]
    payloads = [fill(template, each, "2", time, T0) for each in values for time in times]
    first = [fill(USUAL[0], "1", "1", (0, 1), T0)]
    batches = [(T0, Origin.LIVE, each) for each in (first, payloads, payloads)]
    assert outcome(batches, True) == outcome(batches, False)


def sound_batches(templates, seconds):
    return [
        (
            T0 + s,
            Origin.LIVE,
            [fill(each, s % 2, "7", (0, 10**6), T0 + s) for each in templates] * 3,
        )
        for s in range(seconds)
    ]


@pytest.mark.parametrize("template", USUAL)
def test_the_usual_messages_are_not_parsed_one_by_one(template):
    gateway = Intake(SITE, CONFIG, Settings().sensors)
    gateway.take(fill(USUAL[0], "1", "1", (0, 1), T0), Origin.LIVE, 0, T0)
    is_known = template == USUAL[0]
    for second, (now_s, origin, payloads) in enumerate(sound_batches([template] * 20, 3)):
        with patch.object(Intake, "take", wraps=gateway.take) as take:
            assert not gateway.take_many(payloads, origin, [0] * len(payloads), now_s)
        assert take.call_count == (len(payloads) if is_known and not second else 0)


def test_a_gpu_follows_its_last_label_whichever_way_each_message_was_read():
    a, b, none = (f"gpu,host=n1,gpu=0{tag} power_w=V @" for tag in (",hpc_job=a", ",hpc_job=b", ""))
    odd_b = b.replace("V", "Ve0")
    seconds = [[a, b, none]] * 3 + [[b, a], [a, odd_b], [odd_b, a], [a, none], [none, b]]
    batches = [
        (T0 + s, Origin.LIVE, [fill(each, "500", "", (0, 1), T0 + s) for each in templates])
        for s, templates in enumerate(seconds)
    ]
    assert outcome(batches, True) == outcome(batches, False)


@pytest.mark.parametrize(
    ("module", "bound", "value"),
    [(bulk, "_MAX_BYTES", 500), (mapping, "_MAX_SERIES", 5), (intake, "_MAX_WAITING", 30)],
)
def test_a_bound_that_is_reached_changes_nothing(monkeypatch, module, bound, value):
    monkeypatch.setattr(module, bound, value)
    batches = sound_batches(USUAL, 6)
    assert outcome(batches, True) == outcome(batches, False)


@seed(13)
@given(st.lists(st.tuples(st.integers(0, 8 * 10**17), st.integers(0, 17)), max_size=9))
def test_a_decimal_becomes_the_nearest_float(digits_and_places):
    decimals = [f"{Decimal(digits).scaleb(-places):f}" for digits, places in digits_and_places]
    found = cut([f"a b={each}".encode() for each in decimals])
    assert found.numbers.tolist() == [float(each) for each in decimals]
