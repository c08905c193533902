import json
import os
import subprocess
import sys
import sysconfig
import zipfile

from tests.support.outside import ROOT


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "installed")

    # -S skips the .pth files, and with them the editable install of the checkout.
    path = os.pathsep.join([str(tmp_path / "installed"), sysconfig.get_path("purelib")])
    demo = [sys.executable, "-S", "-m", "wattkeep_cli", "simulate", "demo", "--json"]
    done = subprocess.run(
        demo, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["dimmer"]["episodes"] > 0
    assert all(each.name.startswith("wattkeep") for each in (tmp_path / "installed").iterdir())
