"""The same samples give the same frames from a file, from a pipe and from the gateway."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ingest.replays import summary
from tests.ingest.traces import save
from tests.support.gateways import SITE, T0
from tests.support.messages import plain
from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.readers import read_batches
from wattkeep.ingest.formats.text import Text
from wattkeep.ingest.mapping.file_mapping import with_mapping
from wattkeep.ingest.sources.files.stream import Stream
from wattkeep.ingest.sources.files.trace import Trace, read_trace
from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.model.errors import InputError
from wattkeep.model.messages.frames import Origin
from wattkeep.model.topology.cooling import Cooling, Gauge
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings import Settings
from wattkeep.services.embedded.pipe_source import read_opening

COOLED = replace(SITE, cooling=Cooling(sensors=frozenset({Gauge.DIE})))
RULE = {"metric": "ion", "field": "kw_tot", "reads": "power", "device": "{board}", "unit": "kW"}
CONFIG = GatewayConfig.model_validate({"rules": [RULE], "names": {"MAIN": "msb"}})
SECONDS = 24
WATTS = st.integers(400, 1400).map(lambda half_w: half_w / 2)
GPUS = [("n1", 0), ("n1", 1), ("n2", 0), ("n2", 1)]


def dcgm(host, gpu, pod):
    """The start of each line of one GPU, and the values that may follow it."""
    tags = f"Hostname={host},gpu={gpu}" + (f",pod={pod}" if pod else "")
    fields = {
        "POWER_USAGE": WATTS,
        "POWER_MGMT_LIMIT": st.integers(200, 700),
        "CLOCK_THROTTLE_REASONS": st.sampled_from([0, 4, 0x40]),
        "GPU_TEMP": st.integers(30, 90),
    }
    return {f"DCGM_FI_DEV_{name},{tags} gauge=": value for name, value in fields.items()}


@st.composite
def seconds_of_samples(draw):
    """Every series speaks in the first second. Each may then fall silent for a stretch."""
    series = {
        "ion,board=MAIN kw_tot=": st.integers(1, 200).map(lambda quarters: quarters / 4),
        "psu,rack=r1,psu=1 input_power_w=": WATTS,
        "psu,rack=r1,psu=1 ok=": st.sampled_from([0, 1]),
        "nic_port,device=n1/nic0/plane1 up=": st.sampled_from([0, 1]),
        "nic_port,device=n1/nic1/plane0 errors=": st.integers(2**40, 2**40 + 9),
    }
    feeds = draw(st.sampled_from([[""], [",feed=a", ",feed=b"]]))
    series |= {f"rack_power,rack=r1{feed} watts=": WATTS for feed in feeds}
    for host, gpu in GPUS:
        series |= dcgm(host, gpu, draw(st.sampled_from(["", "train", "serve"])))
    lines = [[] for _ in range(SECONDS)]
    for number, (start, values) in enumerate(series.items()):
        # The first series never stops, so that the sampling and the end are the same for all.
        silent = range(
            *sorted(draw(st.tuples(*[st.integers(3, SECONDS - 3)] * 2))) if number else [0]
        )
        offset_ms, cycle = (
            draw(st.integers(0, 999)) * bool(number),
            draw(st.lists(values, min_size=1, max_size=4)),
        )
        for second in set(range(SECONDS)) - set(silent):
            time_ns = ((T0 + second) * 1000 + offset_ms) * 10**6
            lines[second].append(f"{start}{cycle[second % len(cycle)]} {time_ns}\n")
    return ["".join(each).encode() for each in lines]


def from_file(folder, seconds):
    with read_trace(save(folder, b"".join(seconds)), site=COOLED, gateway=CONFIG) as trace:
        return [frames for _, frames in trace.frames()]


def from_pipe(seconds):
    arriving = iter(seconds)
    text = Text("stdin", "stdin", lambda _: next(arriving, b""), wait_lines=1)
    batches = read_batches(text, with_mapping(ReadOptions(), COOLED, CONFIG))
    collection, sealed = read_opening("stdin", batches), []
    with Trace(collection, COOLED, None, Settings(), config=CONFIG) as opening:
        stream = Stream(collection, opening, True, 2.0, 0.0, print)
    for now_s, batch in enumerate(batches, 1):
        stream.add(batch, now_s)
        sealed += stream.due(now_s)
    return [frames for _, frames in (*sealed, *stream.finish())]


def from_gateway(seconds):
    intake, sealed = Intake(COOLED, CONFIG, Settings().sensors), []
    for now_s, payload in enumerate(seconds, T0):
        assert intake.take(payload, Origin.REPLAYED, 0, now_s) == []
        sealed += intake.seal(now_s)
    return [*sealed, *intake.seal(T0 + 2 * SECONDS)]


@given(seconds_of_samples())
def test_a_file_a_pipe_and_the_gateway_give_the_same_frames(tmp_path, seconds):
    file, pipe, gateway = from_file(tmp_path, seconds), from_pipe(seconds), from_gateway(seconds)

    assert len(file) == len(pipe) == len(gateway) == SECONDS
    assert plain(pipe) == plain(file)
    # A recording ends with its last reading, and the gateway holds that reading on.
    assert plain(gateway[:-1]) == plain(file[:-1])
    gpus = file[1][0].gpus
    assert ((gpus.applied_w >= 200) & (gpus.applied_w <= 700)).all()


def ion(folder, board="MAIN"):
    lines = [f"ion,board={board} kw_tot=12.5,kw_peak=99 {(T0 + t) * 10**9}\n" for t in range(5)]
    return save(folder, "".join(lines), "ion.lp")


@pytest.mark.parametrize("site", [{}, {"site": "row"}])
def test_a_rule_can_be_tried_on_a_saved_file(tmp_path, site):
    file = {"gateway": {"rules": [RULE], "names": {"MAIN": "msb-1"}}} | site
    config = save(tmp_path, json.dumps(file), "deployment.yaml")

    found = summary(tmp_path, ion(tmp_path), "--config", str(config))

    assert found["power"]["mean_w"] == 12_500
    assert found["input"]["assumed"]["mapped"] == "kw_tot, as by the gateway"


def test_a_rule_whose_device_the_site_lacks_is_not_guessed_over(tmp_path):
    with pytest.raises(InputError, match='the site has no device "SPARE"'):
        read_trace(ion(tmp_path, "SPARE"), site=SITE, gateway=CONFIG)
