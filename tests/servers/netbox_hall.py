"""Code for NetBox's own shell. It builds a hall of four racks, of which the last is uncabled."""

HALL = """
from dcim.models import *

def make(kind, **fields):
    made = kind(**fields)
    made.save()
    return kind.objects.get(pk=made.pk)

def cable(one, other):
    Cable(a_terminations=[one], b_terminations=[other]).save()

site = make(Site, name="Test Hall", slug="test-hall")
maker = make(Manufacturer, name="Maker", slug="maker")
types = {
    name: make(DeviceType, manufacturer=maker, model=name, slug=name.lower(), description=words)
    for name, words in (("PDU-60", ""), ("GPU-8", "8 GPUs"))
}
role = make(DeviceRole, name="Equipment", slug="equipment")
panels = {side: make(PowerPanel, site=site, name=f"Panel {side}") for side in "AB"}
for number in range(1, 5):
    rack = make(Rack, site=site, name=f"r{number}")
    place, outlets = {"site": site, "rack": rack, "role": role}, {}
    for side, panel in panels.items():
        feed = make(
            PowerFeed, power_panel=panel, rack=rack, name=f"r{number}-{side}",
            phase="three-phase", voltage=415, amperage=60, max_utilization=80,
        )
        name = f"r{number}-pdu-{side.lower()}"
        pdu = make(Device, name=name, device_type=types["PDU-60"], **place)
        inlet = make(PowerPort, device=pdu, name="inlet")
        outlets[side] = [
            make(PowerOutlet, device=pdu, name=f"out{i + 1}", power_port=inlet, feed_leg=leg)
            for i, leg in enumerate("ABCABC")
        ]
        if number < 4:
            cable(inlet, feed)
    for host in range(2):
        name = f"r{number}-gpu{host + 1}"
        server = make(Device, name=name, device_type=types["GPU-8"], **place)
        # The servers of r3 have one cord on each side, and the others one on each line of it.
        cords = [host] if number == 3 else range(3 * host, 3 * host + 3)
        for side in "AB":
            for i in cords:
                port = make(PowerPort, device=server, name=f"psu-{side}{i}", maximum_draw=3300)
                if number < 4:
                    cable(port, outlets[side][i])
"""

EXPORT = """
from pathlib import Path
from django.test import Client
from users.models import User

client = Client(SERVER_NAME="127.0.0.1")
client.force_login(User.objects.get(username="tester"))
for kind in ("power-feeds", "power-ports", "power-outlets", "devices", "device-types"):
    reply = client.get(f"/dcim/{kind}/?export")
    assert reply.status_code == 200, reply.status_code
    body = b"".join(reply.streaming_content) if reply.streaming else reply.content
    Path(FOLDER, f"netbox_{kind}.{'yaml' if kind == 'device-types' else 'csv'}").write_bytes(body)
"""
"""Saves the lists as the Export button does, in the folder that `FOLDER` names."""
