"""Whatever a site file may say reaches every process: by Kafka, a snapshot or a recording."""

import dataclasses

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from tests.support.cabled import cabling_of
from wattkeep.model.messages.commands import Reload
from wattkeep.schema.settings import Settings
from wattkeep.schema.site import cooling as site_cooling
from wattkeep.schema.site import entries as site_schema
from wattkeep.schema.site.cables import cabling_yaml
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.store.recording import Kind, Recording, new_recording
from wattkeep.wire.codec import decode, encode
from wattkeep.wire.site_config import decode_setup, encode_setup, setup_id
from wattkeep.wire.snapshots import open_snapshot, pack_snapshot, seal_snapshot

WATTS = st.integers(200, 900_000).map("{}kW".format)
CURVE = st.integers(2, 50).map(lambda s: [[1.2, 60 + s], [2, s]])
TERMS = {"priority": st.integers(0, 99), "pretraining": st.booleans(), "min_cap": st.just("300W")}
TERMS |= {"weight": st.sampled_from([1, 1.5]), "max_slowdown": st.sampled_from(["5%", 0.2])}
TERMS |= {"speed_curve": st.sampled_from(["inference", [[0.5, 0.7]]])}
COOLANT, FLOW = st.sampled_from(["water", "glycol-25"]), st.integers(1, 900)
RACK = {
    "platform": st.sampled_from(["h100", "catalina"]),
    "gpus": st.sampled_from([8, 16]),
    "psus": st.sampled_from([2, 4]),
    "load": st.sampled_from([0, "1.5kW"]),
    "rating": WATTS,
    "meter": st.booleans(),
}


def sites(every_key=False):
    def entry(optional, **fixed):
        fixed = {k: v if isinstance(v, st.SearchStrategy) else st.just(v) for k, v in fixed.items()}
        if every_key:
            return st.fixed_dictionaries(fixed | optional)
        return st.fixed_dictionaries(fixed, optional=optional)

    def rows(*entries):
        return st.tuples(*entries).map(list)

    def shared(rack):
        loop = entry({"design_l_per_min": FLOW, "coolant": COOLANT}, name="loop", racks=[rack])
        cooling = {"coolant": COOLANT, "design_l_per_min": FLOW, "own_feed": st.booleans()}
        cooling |= {"sensors": st.just(["flow"]), "loops": rows(loop)}
        fabric = {"planes": st.sampled_from([2, 4]), "port_gbps": st.sampled_from([200, 400])}
        fabric |= {"switch_ports": st.just(256), "nics_per_host": st.just(2)}
        return {
            "version": st.just(1),
            "limit": WATTS,
            "trip_curves": entry(dict.fromkeys(("msb", "sb", "rpp"), CURVE)),
            "jobs": rows(entry(TERMS, name=st.sampled_from(["a", "é, b=1"]), racks=[rack])),
            "job_classes": rows(
                entry(TERMS | {"qos": st.just("q"), "partition": st.just("p")}),
                entry({"priority_class": st.just("high"), "namespace": st.just("n")}),
                entry({"shed": st.just("requeue")}),
                entry({"unlisted": st.booleans()}),
            ),
            "fabric": entry(fabric),
            "cooling": entry(cooling | {"board_it_share": st.floats(0, 1)}, kind="facility liquid"),
        }

    board = {"load": st.just("2kW"), "meter": st.booleans()}
    vouched = board | {"accuracy": st.just("0.5%")}
    devices = rows(
        entry(vouched, name="m", level="msb", rating=WATTS, parent="north"),
        entry(board, name="s", level="sb", rating=WATTS, parent="m"),
        *(entry(board, name=name, level="rpp", rating=WATTS, parent="s") for name in "pq"),
        entry(
            RACK | {"second_feed": st.just("q"), "hosts": st.just("n[1-2]")},
            **{"name": "r", "level": "rack", "parent": "p"},
        ),
    )
    count = entry(board | {"load_spread": st.floats(0, 1)}, count=2, rating=WATTS)
    counts = entry(
        {"buildings": st.just(1), "building_limit": WATTS},
        **dict.fromkeys(("msb", "sb", "rpp"), count),
        rack=entry(RACK | {"dual_feed": st.booleans(), "hosts": st.just(2)}, count=1),
    )
    head = {"name": "lab", "platform": "h100"}
    buildings = rows(entry({"limit": WATTS}, name="north"))
    supply = {"power_factor": st.just(0.9), "derate": st.just("80%"), "trip_curve": CURVE}
    phased = {"voltage": "415V", "phases": 3}
    feeds = rows(
        entry({"lines": st.just("L1-L2"), "rating": WATTS}, device="p", share=1),
        entry({}, device="q", share=st.sampled_from([0, 2])),
    )
    graph = rows(
        *(entry(supply, name=name, level="ups", rating="400A", **phased) for name in "pq"),
        entry(
            RACK | {"lines": st.just("L3"), "psus": st.just(4)}, name="r", level="rack", feeds=feeds
        ),
    )
    curves = entry(dict.fromkeys(site_schema.TripCurves.model_fields, CURVE))
    second = {"redundancy": st.sampled_from(["shed", "reserve"]), "trip_curves": curves}
    second |= {"fabric": st.just({"cables": "cables.yaml"})}
    return (
        entry(second, **head, version=2, devices=graph),
        entry(shared("r"), **head, devices=devices, buildings=buildings),
        entry(shared("rack-1-1-1-1"), **head, counts=counts),
    )


def keys_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_in, value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def parts(value):
    """Several of a site's classes are equal only to themselves."""
    if dataclasses.is_dataclass(value):
        return {each.name: parts(getattr(value, each.name)) for each in dataclasses.fields(value)}
    return [parts(each) for each in value] if isinstance(value, tuple) else value


@settings(max_examples=1)
@given(st.tuples(*sites(every_key=True)))
def test_the_sites_that_are_tried_have_every_key(both):
    kinds = [each for module in (site_schema, site_cooling) for each in vars(module).values()]
    schemas = [each for each in kinds if isinstance(each, type) and issubclass(each, BaseModel)]

    assert keys_in(list(both)) == {key for each in schemas for key in each.model_fields}


@given(st.one_of(*sites(), *sites(every_key=True)))
def test_every_key_of_a_site_survives_each_trip(tmp_path_factory, written):
    folder = tmp_path_factory.mktemp("site")
    (folder / "site.yaml").write_text(yaml.safe_dump(written))
    (folder / "cables.yaml").write_text(cabling_yaml(cabling_of(2, 2)))
    setup = SiteConfig(load_site(folder / "site.yaml"), Settings())
    with new_recording(folder / "run.wkr", setup) as writer:
        writer.append(Kind.POWER, 0, b"")

    with (folder / "run.wkr").open("rb") as file:
        arrived = [
            decode_setup(decode(encode(Reload(0, encode_setup(setup)))).setup),
            open_snapshot(seal_snapshot(pack_snapshot(setup, None)))[0],
            Recording("run.wkr", file).heading,
        ]

    for each in arrived:
        assert parts(each.site) == parts(setup.site)
        assert setup_id(each) == setup_id(setup)
