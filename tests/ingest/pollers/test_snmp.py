"""Each SNMP profile against a real agent. The OIDs here are typed from the vendors' MIBs."""

import json
import shutil

import pytest

from tests.servers.snmp import AUTH_PASSWORD, ENTERPRISES, PRIVACY_PASSWORD, USER, SnmpAgent, apc
from tests.support.pollers import polled
from wattkeep.model.errors import DeviceError

pytestmark = pytest.mark.servers


def under(prefix, objects):
    return {f"{prefix}.{oid}": value for oid, value in objects.items()}


def lines(oid, *values):
    return {oid.format(i): value for i, value in enumerate(values, 1)}


def ups(watts, tenths_a):
    objects = lines("4.{}", *watts) | lines("3.{}", *tenths_a) | {"2.1": 220}
    return under("1.3.6.1.2.1.33.1.4.4.1", objects)


GEIST = lines("2.1.12.{}", 2400, 2900, 3400) | {"3.1.4.1": 750, "2.1.4.1": 2396}
VENDORS = {
    "apc": apc(8700, 10.5, 12.5, 14.5, banks_a=[7.5]),
    "raritan": under(
        f"{ENTERPRISES}13742.6",
        {
            "5.2.3.1.4.1.1.5": 87000,
            "3.3.4.1.7.1.1.5": 1,
            "5.3.3.1.4.1.1.1": 750,
            "3.4.4.1.7.1.1.1": 2,
        }
        | {"5.2.3.1.4.1.1.1": 14500, "3.3.4.1.7.1.1.1": 3}
        | lines("5.2.4.1.4.1.1.{}.1", 10500, 12500, 14500)
        | lines("3.3.6.1.7.1.1.{}.1", 3, 3, 3),
    ),
    "servertech": under(
        f"{ENTERPRISES}1718.4.1",
        {"3.3.1.3.1.1": 8700, "7.3.1.3.1.1.1": 750, "5.3.1.3.1.1.1": 2396}
        | lines("4.3.1.3.1.1.{}", 1050, 1250, 1450),
    ),
    "geist": under(f"{ENTERPRISES}21239.5.2.3", GEIST | lines("2.1.8.{}", 1050, 1250, 1450)),
    "geist-delta": under(
        f"{ENTERPRISES}21239.5.2.3",
        GEIST | lines("2.1.8.{}", 600, 700, 800) | lines("4.1.4.{}", 1050, 1250, 1450),
    ),
    "eaton": under(
        f"{ENTERPRISES}534.6.6.7",
        {"3.5.1.4.0.1": 8700, "5.4.1.3.0.1": 7500} | lines("3.3.1.4.0.1.{}", 10500, 12500, 14500),
    ),
}
OTHERS = {
    "epdu": under(f"{ENTERPRISES}318.1.1.30", {"2.1.1.7.1": 2100, "4.2.1.5.1": 1050}),
    "one-phase": under(
        f"{ENTERPRISES}13742.6",
        {
            "5.2.3.1.4.2.1.5": 2100,
            "3.3.4.1.7.2.1.5": 0,
            "5.2.3.1.4.2.1.1": 105,
            "3.3.4.1.7.2.1.1": 1,
        },
    ),
    "no-decimals": under(f"{ENTERPRISES}13742.6", {"5.2.3.1.4.1.1.5": 87000}),
    "minus-one": apc(-10, 10.5, -0.1, 14.5),
    "zero-watts": ups([0, 0, 0], [210, 210, 210]),
    "hectowatts": ups([34, 34, 34], [183, 183, 183]),
    "one-zero": ups([4000, 0, 4000], [190, 190, 190]),
    "one-unknown": ups([4000, 65535, 4000], [190, 190, 190]),
    "two-lines": ups([4000, 4000], [190, 190]),
    "zero-amps": apc(8700, 0, 0, 0),
    "dead": apc(0, 0, 0, 0),
}
AMPS = {"pdu/L1 A": 10.5, "pdu/L2 A": 12.5, "pdu/L3 A": 14.5}


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    server = SnmpAgent(tmp_path_factory.mktemp("snmp"))
    for community, objects in (VENDORS | OTHERS).items():
        server.put(community, objects)
    with server.serving():
        yield server


@pytest.fixture
def poll(agent, tmp_path, monkeypatch):
    async def ask(community, profile, device, address=agent.address, **more):
        monkeypatch.setenv("COMMUNITY", community)
        entry = {"device": device, "profile": profile, "community_env": "COMMUNITY"} | more
        return await polled(tmp_path, "snmp", address=address, **entry)

    return ask


@pytest.mark.parametrize("profile", VENDORS)
async def test_each_vendor_gives_power_lines_and_branches(poll, profile):
    read, doubts = await poll(profile, profile, "pdu", branches={1: "{device}-b1"})

    assert (read, doubts) == ({"pdu W": 8700, "pdu-b1 A": 7.5} | AMPS, "")


@pytest.mark.parametrize(
    ("community", "profile", "more"),
    [("epdu", "apc-epdu", {}), ("one-phase", "raritan", {"unit": 2})],
)
async def test_a_device_with_one_phase_has_one_current(poll, community, profile, more):
    assert await poll(community, profile, "strip", **more) == (
        {"strip W": 2100, "strip A": 10.5},
        "",
    )


async def test_the_public_walks_give_their_expected_values(poll, data, tmp_path):
    expected, server = json.loads((data / "snmp/expected.json").read_text()), SnmpAgent(tmp_path)
    for name in ("apc-8641", "eaton-93e"):
        shutil.copy(data / f"snmp/{name}.snmprec", server.walks)
    pdu, eaton = (
        {k: v["values"] for k, v in expected[n].items()} for n in ("apc-8641", "eaton-93e")
    )
    (tmp_path / "input.yaml").write_text(
        "readings:\n"
        '  - {reads: power, oid: "1.3.6.1.2.1.33.1.3.3.1.5.{line}"}\n'
        '  - {reads: current, oid: "1.3.6.1.2.1.33.1.3.3.1.4.{line}", scale: 0.1}\n'
    )
    banks = {1: "strip-b1", 2: "strip-b2"}

    with server.serving():
        of_pdu, _ = await poll("apc-8641", "apc", "strip", server.address, branches=banks)
        output, _ = await poll("eaton-93e", "ups-mib", "ups", server.address)
        intake, doubts = await poll("eaton-93e", "input.yaml", "ups", server.address)

    assert list(of_pdu.values()) == pdu["total_w"] + pdu["line_a"] + pdu["bank_a"]
    assert list(output.values()) == [sum(eaton["output_w"]), *eaton["output_a"]]
    assert list(intake.values()) == eaton["input_a"]
    assert "watts are far too few" in doubts


@pytest.mark.parametrize(
    ("community", "words"),
    [
        ("zero-watts", "far too few"),
        ("hectowatts", "far too few"),
        ("one-zero", "far too few"),
        ("one-unknown", "power has no value"),
    ],
)
async def test_watts_that_cannot_be_right_are_left_out_and_the_amps_stand(poll, community, words):
    read, doubts = await poll(community, "ups-mib", "ups")

    assert list(read) == ["ups/L1 A", "ups/L2 A", "ups/L3 A"]
    assert words in doubts


async def test_a_negative_is_no_value(poll):
    read, doubts = await poll("minus-one", "apc", "pdu")

    assert read == {"pdu/L1 A": 10.5, "pdu/L3 A": 14.5}
    assert doubts == "pdu: its power has no value | pdu: the current of L2 has no value"


async def test_zero_amps_beside_watts_are_left_out_and_a_dead_feed_is_not(poll):
    assert (await poll("zero-amps", "apc", "pdu"))[0] == {"pdu W": 8700}
    assert await poll("dead", "apc", "pdu") == (dict.fromkeys(["pdu W", *AMPS], 0), "")


async def test_one_line_never_stands_for_three_whatever_the_site_says(poll):
    assert (await poll("geist", "geist", "plain"))[0] == {"plain W": 8700}
    read, doubts = await poll("geist", "geist", "strip")
    assert read == {"strip W": 8700}
    assert "do not fit `phases: 1`" in doubts


async def test_a_branch_that_the_device_lacks_is_named(poll):
    _, doubts = await poll("apc", "apc", "pdu", branches={9: "pdu-b1"})

    assert doubts == "pdu-b1: the device has no such part"


@pytest.mark.parametrize(
    ("community", "profile", "words"),
    [
        ("apc", "eaton", "none of the readings; check `profile`"),
        ("no-decimals", "raritan", "power has no value"),
        ("two-lines", "ups-mib", "do not fit `phases: 3`"),
    ],
)
async def test_a_reply_with_nothing_sound_says_why(poll, community, profile, words):
    with pytest.raises(DeviceError, match=words):
        await poll(community, profile, "pdu")


async def test_a_wrong_community_is_not_repeated(poll):
    with pytest.raises(DeviceError, match="answer") as raised:
        await poll("s3cret", "apc", "pdu", timeout_s=0.5)
    assert "s3cret" not in str(raised.value)


async def test_version_3_signs_and_encrypts(agent, tmp_path, monkeypatch):
    monkeypatch.setenv("AUTH", AUTH_PASSWORD)
    (tmp_path / "privacy").write_text(f"{PRIVACY_PASSWORD}\r\n")
    entry = {"device": "pdu", "address": agent.address, "profile": "apc", "context": "apc"}
    entry |= {"user": USER, "auth_protocol": "sha-256", "auth_password_env": "AUTH"}
    entry |= {"privacy_password_file": "privacy"}

    assert await polled(tmp_path, "snmp", **entry) == ({"pdu W": 8700} | AMPS, "")
    monkeypatch.setenv("AUTH", "another-password")
    with pytest.raises(DeviceError, match="passwords") as raised:
        await polled(tmp_path, "snmp", **entry, timeout_s=3)
    assert "another-password" not in str(raised.value)
