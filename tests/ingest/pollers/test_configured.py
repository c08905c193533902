"""Mistakes in a deployment file's pollers are named at their line, before anything is contacted."""

import sys

import pytest

from tests.support.pollers import pollers_of
from wattkeep.model.errors import InputError
from wattkeep.schema.device_profiles import ModbusProfile, RedfishProfile, SnmpProfile
from wattkeep.schema.documents import builtin_names, find_document

SNMP = {"device": "pdu", "address": "pdu-1", "profile": "apc", "community_env": "SECRET"}
V3 = SNMP | {"community_env": None, "user": "u", "auth_password_env": "SECRET"}
REDFISH = {"device": "r1", "url": "https://s1", "profile": "power-shelf", "psus": 6}
REDFISH |= {"user": "u", "password_env": "SECRET"}


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("SECRET", "s3cret")


@pytest.mark.parametrize(
    ("gateway", "words"),
    [
        ({"snmp": [SNMP | {"device": "pdy"}]}, 'did you mean "pdu"'),
        ({"snmp": [SNMP | {"profile": "apcc"}]}, 'profile "apcc" is unknown; did you mean "apc"'),
        ({"snmp": [SNMP | {"device": "r1"}]}, "has no meter"),
        ({"snmp": [SNMP | {"community": "s3cret"}]}, "name it with community_env"),
        ({"snmp": [SNMP | {"community_env": None}]}, "give community_env or community_file"),
        ({"snmp": [SNMP | {"community_env": "UNSET_HERE"}]}, "UNSET_HERE holds no community"),
        ({"snmp": [SNMP | {"user": "u"}]}, "or else user"),
        ({"snmp": [V3]}, "under 8 characters"),
        ({"snmp": [SNMP | {"address": "udp://pdu"}]}, "not an address"),
        ({"snmp": [SNMP | {"device": "pdu,strip"}]}, "cannot share an address"),
        ({"snmp": [SNMP, SNMP | {"device": "strip"}]}, 'has the address of "pdu"'),
        ({"snmp": [SNMP, SNMP | {"address": "pdu-2"}]}, '"pdu" is polled at .*d.yaml'),
        ({"snmp": [SNMP | {"unit": 2}]}, "no use for `unit`"),
        ({"snmp": [SNMP | {"branches": {1: "plain"}}]}, "give it `voltage` and `phases`"),
        ({"snmp": [SNMP | {"branches": {1: "pdu-b1", 2: "pdu-b1"}}]}, "two branches"),
        ({"snmp": [SNMP | {"branches": {1: "pdu"}}]}, "its own branch"),
        ({"redfish": [REDFISH | {"psus": None}]}, '"psus" is missing'),
        ({"redfish": [REDFISH | {"first_psu": 8}]}, '"r1/psu13" is unknown'),
        ({"redfish": [REDFISH, REDFISH | {"url": "https://s2"}]}, '"r1/psu1" is polled at'),
        ({"redfish": [REDFISH | {"url": "http://s1"}]}, "plain HTTP shows the password"),
        ({"prometheus": [{"url": "http://p", "queries": ["sum(power)"]}]}, "select the raw series"),
        ({"scrape": [{"urls": ["http://a/metrics"], "hosts": "n[1-2]"}]}, "write each URL like"),
        ({"scrape": [{"urls": ["http://a"], "token": "s3cret"}]}, "name it with token_env"),
    ],
)
def test_a_mistake_is_refused_with_its_place(tmp_path, gateway, words):
    with pytest.raises(InputError, match=rf"d.yaml:\d+: .*{words}") as raised:
        pollers_of(tmp_path, **gateway)
    assert "s3cret" not in str(raised.value)


def test_ranges_make_one_poller_each(tmp_path):
    snmp = SNMP | {"device": "strip-b[1-2]", "address": "{device}.oob:1161"}
    scrape = {"urls": ["http://{host}:9400/metrics"], "hosts": "gpu[01-02]"}

    assert [each.name for each in pollers_of(tmp_path, snmp=[snmp], scrape=[scrape])] == [
        "strip-b1 at strip-b1.oob:1161",
        "strip-b2 at strip-b2.oob:1161",
        "http://gpu01:9400/metrics",
        "http://gpu02:9400/metrics",
    ]


def test_a_missing_extra_gives_the_line_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wattkeep.ingest.sources.pollers.modbus", None)

    with pytest.raises(InputError, match=r"pip install '.\[modbus\]'"):
        pollers_of(tmp_path, modbus=[{"device": "main", "address": "m", "profile": "pm5000"}])


@pytest.mark.parametrize(
    ("kind", "schema"),
    [("snmp", SnmpProfile), ("modbus", ModbusProfile), ("redfish", RedfishProfile)],
)
def test_every_built_in_profile_loads(kind, schema):
    assert all(find_document(kind, name).validate(schema).readings for name in builtin_names(kind))
