"""Ports as collectors tell of them, in `wattkeep run`."""

import asyncio
import time

import pytest

from tests.support.cabled import cabling_of
from tests.support.halls import site_of
from tests.support.one_process import Plant, one_process
from tests.support.virtual_clock import START_S, run_on_virtual_clock
from wattkeep import open_run
from wattkeep.agent.host_ports import read_host_ports
from wattkeep.agent.telemetry import port_line
from wattkeep.ingest.sources.pollers.protocol import Poll
from wattkeep.schema.site.cables import cabling_yaml

SITE = """
version: 2
name: lab
platform: h100
devices:
  - {name: pdu, level: pdu, rating: 100kW}
  - {name: r1, level: rack, parent: pdu, gpus: 16, psus: 0, hosts: "gpu[0-1]"}
"""


def node_exporter(_, downs):
    return (
        f'node_infiniband_link_downed_total{{device="mlx5_0",port="1",host="gpu0"}} {downs}\n'
        f'node_network_carrier_down_changes_total{{device="veth{downs}",host="gpu0"}} {downs}\n'
        f'node_network_carrier_down_changes_total{{device="docker0",host="gpu0"}} {downs}\n'
    )


def telegraf(_, downs):
    return f"infiniband,host=gpu0,device=mlx5_0,port=1 link_downed={downs}i,symbol_error=0i"


def sysfs(folder, downs):
    files = {
        "mlx5_0/ports/1/state": "4: ACTIVE",
        "mlx5_0/ports/1/counters/link_downed": downs,
        "mlx5_0/ports/1/counters/symbol_error": "N/A (no PMA)",
        "mlx5_1/ports/1/link_layer": "Ethernet",
        "mlx5_1/device/net/eth2/operstate": "up",
        "mlx5_1/device/net/eth2/carrier_down_count": 4,
    }
    for name, text in files.items():
        (file := folder / "sys/class/infiniband" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
    ports = dict(read_host_ports(folder / "sys"))
    assert ports["eth2"] == {"ifoperstatus": 1, "carrier_down_count": 4}
    return "\n".join(port_line("gpu0", *each, time.time_ns()) for each in ports.items())


class Collector:
    """Its port drops every 40 s."""

    name, interval_s, timeout_s = "ports", 5.0, 2.0

    def __init__(self, text, folder):
        self._text, self._folder, self._began = text, folder, time.time()

    async def poll(self):
        return Poll(text=self._text(self._folder, int(time.time() - self._began) // 40).encode())

    async def close(self): ...


@pytest.mark.parametrize(
    ("text", "has_cables"),
    [(node_exporter, False), (telegraf, False), (sysfs, False), (node_exporter, True)],
)
def test_a_slow_flap_is_one_incident_and_one_alert_through_a_restart(tmp_path, text, has_cables):
    (tmp_path / "cables.yaml").write_text(cabling_yaml(cabling_of(2, 2, rails=2)))
    site = site_of(SITE + f"fabric: {{cables: {tmp_path}/cables.yaml}}" * has_cables)

    async def main():
        (plant := Plant(site)).meters.append(Collector(text, tmp_path))
        for _ in range(2):
            async with one_process(tmp_path, site, plant):
                await asyncio.sleep(130)

    run_on_virtual_clock(main())

    run = open_run(tmp_path / "state")
    (fault,) = run.table("link_fault").itertuples()
    assert (fault.link, fault.kind) == ("gpu0/mlx5_0/1", "flapping")
    assert fault.action == ("denied" if has_cables else "reported")
    assert run.table("alert").query("rule == 'link-fault'")["subject"].tolist() == [fault.link]


@pytest.mark.parametrize("fall_s", [12, 27])
def test_a_port_that_falls_soon_after_the_start_is_a_fault_and_not_unused(tmp_path, fall_s):
    site, began = site_of(SITE), []

    def states(*_):
        began.append(time.time())
        is_up = int(time.time() < began[0] + fall_s)
        line = 'node_network_up{{device="eth{}",host="gpu0"}} {}\n'.format
        return line(0, is_up) + line(1, 1) + line(2, 0)

    async def main():
        (plant := Plant(site)).meters.append(Collector(states, tmp_path))
        async with one_process(tmp_path, site, plant):
            await asyncio.sleep(100)

    run_on_virtual_clock(main(), START_S + 5)

    (fault,) = open_run(tmp_path / "state").table("link_fault").itertuples()
    assert (fault.link, fault.kind) == ("gpu0/eth0", "down")
