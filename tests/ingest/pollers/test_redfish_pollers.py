"""PDUs, power shelves and cooling units on the Redfish stand-in, which serves public replies."""

import json

import pytest

from tests.servers.bmc import bmc_server
from tests.servers.bmc_service import ROOT, SESSIONS, error, link
from tests.support.pollers import figures, polled, pollers_of
from wattkeep.model.errors import DeviceError
from wattkeep.services.gateway.polling import poll_once

PDU = "PowerEquipment/RackPDUs/1"
COLLECTIONS = (
    "RackPDUs Mains Branches Chassis Sensors PowerSupplies CDUs SecondaryCoolantConnectors"
)


def serve(bmc, leaves):
    """These resources by their paths, with links to them from the root."""
    documents = {ROOT: {"Links": {"Sessions": link(SESSIONS)}}}
    for path, leaf in leaves.items():
        parent = ROOT
        for step in path.split("/"):
            document, own = documents.setdefault(parent, {}), f"{parent}/{step}"
            if parent.rpartition("/")[2] in COLLECTIONS.split():
                document.setdefault("Members", []).insert(0, link(own))
            else:
                document[step] = link(own)
            parent = own
        documents[parent] = leaf
    documents[f"{ROOT}/"] = documents.pop(ROOT)
    bmc.overrides |= {("GET", path): (200, {}, each) for path, each in documents.items()}


@pytest.fixture
def bmc():
    with bmc_server(tls=True) as server:
        yield server
    assert (server.sessions, server.violations) == ({}, [])


@pytest.fixture
def login(bmc, monkeypatch):
    monkeypatch.setenv("PASSWORD", bmc.password)
    return {
        "url": bmc.url,
        "user": bmc.user,
        "password_env": "PASSWORD",
        "ca_file": str(bmc.ca_file),
    }


def reply(data, name):
    return json.loads((data / "redfish" / f"{name}.json").read_text())


async def test_dmtfs_pdu_gives_its_power_lines_and_branches(bmc, login, data, tmp_path):
    serve(
        bmc,
        {
            f"{PDU}/Metrics": reply(data, "dmtf_pdu_PowerEquipment_RackPDUs_1_Metrics"),
            f"{PDU}/Mains/AC1": reply(data, "dmtf_pdu_PowerEquipment_RackPDUs_1_Mains_AC1"),
            f"{PDU}/Branches/A": {"CurrentAmps": {"Reading": 1.5}},
            f"{PDU}/Branches/B": {"CurrentAmps": {"Reading": 5.19}},
        },
    )
    entry = {"device": "pdu", "profile": "rack-pdu", "branches": {2: "pdu-b1"}} | login

    read, _ = await polled(tmp_path, "redfish", **entry)

    amps = {"pdu/L1 A": 8.02, "pdu/L2 A": 8.66, "pdu/L3 A": 6.91, "pdu-b1 A": 5.19}
    assert read == {"pdu W": 6438} | amps


async def test_a_real_shelf_gives_the_input_of_its_psus_by_the_racks_numbers(
    bmc, login, data, tmp_path
):
    sensors = reply(data, "powershelf_liteon_Sensors_expanded")["Members"]
    serve(bmc, {each["@odata.id"].removeprefix(f"{ROOT}/"): each for each in sensors})
    entry = {"device": "r1", "profile": "liteon-shelf", "psus": 6, "first_psu": 7} | login

    read, _ = await polled(tmp_path, "redfish", **entry)

    inputs_w = [759, 689, 683, 754, 688, 677]
    assert read == {f"r1/psu{i} W": each for i, each in enumerate(inputs_w, 7)}


async def test_dmtfs_cooling_unit_gives_its_loop(bmc, login, data, tmp_path):
    name = "ThermalEquipment/CDUs/1/SecondaryCoolantConnectors/1"
    serve(bmc, {name: reply(data, f"dmtf_cooling-unit_{name.replace('/', '_')}")})

    read, _ = await polled(tmp_path, "redfish", device="cdu-1", profile="cdu", **login)

    assert read == {"cdu-1 flow": 42, "cdu-1 supply": 30, "cdu-1 return": 48}


async def test_psus_that_are_absent_null_or_failing_cost_the_others_nothing(bmc, login, tmp_path):
    path = "Chassis/shelf/PowerSubsystem/PowerSupplies/Bay{}/Metrics".format
    leaves = {path(i): {"InputPowerWatts": {"Reading": 700 + i}} for i in range(1, 11)}
    leaves[path(2)]["InputPowerWatts"]["Reading"] = None
    leaves[path(3)] = {"InputPowerWatts": {"Reading": 0}, "Status": {"State": "Absent"}}
    leaves[path(4)]["InputPowerWatts"]["Reading"] = 65535
    serve(bmc, leaves)
    entry = {"device": "r1", "profile": "power-shelf", "psus": 10, "timeout_s": 30} | login
    (poller,) = pollers_of(tmp_path, redfish=[entry])

    await poll_once(poller)
    bmc.overrides["GET", f"{ROOT}/{path(5)}"] = [error(404, "ResourceNotFound")]
    bmc.requests.clear()
    poll = await poll_once(poller)
    asked = len(bmc.requests)
    serve(bmc, leaves)
    again = await poll_once(poller)
    await poller.close()

    assert figures(poll) == {f"r1/psu{i} W": 700 + i for i in (1, 6, 7, 8, 9, 10)}
    assert (len(poll.doubts), asked) == (4, 10)
    assert figures(again)["r1/psu5 W"] == 705


async def test_another_kind_of_device_names_the_link_that_it_lacks(bmc, login, tmp_path):
    with pytest.raises(DeviceError, match='no "PowerEquipment"; check `profile`'):
        await polled(tmp_path, "redfish", device="pdu", profile="rack-pdu", **login)


@pytest.mark.parametrize("ids", [("1", "2"), ("east", "west")])
async def test_a_unit_that_leaves_is_not_replaced_by_its_neighbour(bmc, login, tmp_path, ids):
    first, second = (
        {f"PowerEquipment/RackPDUs/{name}/Metrics": {"PowerWatts": {"Reading": watts}}}
        for name, watts in zip(ids, (19_000, 800), strict=True)
    )
    entry = {"device": "plain", "profile": "rack-pdu", "timeout_s": 30} | login
    (poller,), read = pollers_of(tmp_path, redfish=[entry]), []
    for present in (first | second, second, second, second, first | second):
        bmc.overrides.clear()
        serve(bmc, present)
        try:
            read.append(figures(await poll_once(poller))["plain W"])
        except DeviceError:
            read.append(None)
    await poller.close()

    assert read == [19_000, None, None, None, 19_000]
