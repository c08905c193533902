import socket
import uuid

import pytest

from wattkeep.agent.systemd import notify


@pytest.fixture(params=["path", "abstract"])
def listener(request, tmp_path_factory, monkeypatch):
    name = f"@{uuid.uuid4()}"
    if request.param == "path":
        name = str(tmp_path_factory.mktemp("sd") / "s")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("\0" + name[1:] if request.param == "abstract" else name)
        listener.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", name)
        yield listener


def test_each_state_arrives_as_one_datagram(listener):
    notify("READY=1")
    notify("WATCHDOG=1")
    assert [listener.recv(64), listener.recv(64)] == [b"READY=1", b"WATCHDOG=1"]


def test_nothing_is_sent_outside_systemd(listener, monkeypatch):
    monkeypatch.delenv("NOTIFY_SOCKET")
    notify("READY=1")
    with pytest.raises(BlockingIOError):
        listener.recv(64)


def test_a_listener_that_is_full_or_gone_neither_blocks_nor_raises(listener):
    for _ in range(1000):
        notify("WATCHDOG=1")
    assert listener.recv(64) == b"WATCHDOG=1"
    listener.close()
    notify("STOPPING=1")
