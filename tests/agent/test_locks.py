import os
import subprocess
import sys
from contextlib import closing

import pytest

from wattkeep.agent.locks import GpuLocks
from wattkeep.model.errors import DeviceError

HOLDER = """
import pathlib, sys
from wattkeep.agent.locks import GpuLocks
GpuLocks(pathlib.Path(sys.argv[1])).hold("a")
print("held", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "locks"


@pytest.fixture
def locks(folder):
    with closing(GpuLocks(folder)) as locks:
        yield locks


def test_a_held_gpu_names_its_holder_and_is_free_once_that_is_killed(folder, locks):
    command = [sys.executable, "-c", HOLDER, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"held\n"
        with pytest.raises(DeviceError, match=rf"\(pid {other.pid}\)"):
            locks.hold("a")
        locks.hold("b")
        other.kill()
    locks.hold("a")


def test_holding_twice_is_harmless_and_closing_lets_go(folder, locks):
    with closing(GpuLocks(folder)) as first:
        first.hold("a")
        first.hold("a")
        with pytest.raises(DeviceError, match=f"pid {os.getpid()}"):
            locks.hold("a")
    locks.hold("a")


def test_any_identity_gets_a_file_of_its_own_inside_the_folder(tmp_path, folder, locks):
    identities = ["../up", "a/b", "a_b", "", "..", "a\0\n", "\ud800", "x" * 999, "x" * 998]
    for identity in identities:
        locks.hold(identity)
    assert list(tmp_path.iterdir()) == [folder]
    assert len(list(folder.iterdir())) == len(identities)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_in_place_of_a_lock_is_refused_and_its_target_is_kept(tmp_path, folder, locks, link):
    locks.hold("a")
    locks.close()
    (path,) = folder.iterdir()
    path.unlink()
    target = tmp_path / "notes"
    target.write_text("kept")
    link(target, path)
    with pytest.raises(DeviceError, match="cannot lock"):
        locks.hold("a")
    assert target.read_text() == "kept"


def test_a_link_in_place_of_the_folder_is_refused(tmp_path, folder, locks):
    folder.symlink_to(tmp_path)
    with pytest.raises(DeviceError, match="cannot lock"):
        locks.hold("a")
    assert list(tmp_path.iterdir()) == [folder]
