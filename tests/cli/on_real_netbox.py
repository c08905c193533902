"""`make test-netbox`: the import, against a real NetBox's API and its CSV exports."""

import math
import os

import pytest

from tests.servers.netbox import real_netbox
from tests.servers.netbox_hall import EXPORT, HALL
from tests.support.outside import wattkeep, wattkeep_json
from wattkeep.schema.site.loading import load_site


def test_the_api_and_the_exports_give_the_hall_that_was_built(tmp_path):
    exports, flags = tmp_path / "exports", ("--platform", "dgx-h100")
    exports.mkdir()
    with real_netbox() as (url, token, shell):
        shell(f"exec({HALL!r}, {{}})")
        shell(f"exec({EXPORT!r}, {{'FOLDER': {str(exports)!r}}})")
        command = "site", "import", "--netbox", url, "--netbox-site", "test-hall", *flags
        refused = wattkeep(*command, cwd=tmp_path, env=os.environ | {"NETBOX_TOKEN": token + "x"})
        said = wattkeep_json(*command, cwd=tmp_path, env=os.environ | {"NETBOX_TOKEN": token})
    wattkeep_json("site", "import", exports, "--out", "exported.yaml", *flags, cwd=tmp_path)

    site, exported = (load_site(tmp_path / name) for name in ("site.yaml", "exported.yaml"))
    devices = {each.name: each for each in site.tree.devices}
    assert (refused.returncode, "403" in refused.stderr) == (2, True)
    assert (site.gpus, len(site.hosts)) == (48, 6)
    assert devices["r1"].cords == (("all",), ("all",))
    assert devices["r3-gpu2"].cords == (("L2",), ("L2",))
    assert devices["r3-pdu-b"].rating_w == pytest.approx(math.sqrt(3) * 415 * 60 * 0.8)
    assert any("r4-gpu1" in note for note in said["notes"])
    assert set(exported.tree.devices) == set(site.tree.devices)
