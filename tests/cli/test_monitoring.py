import json
import socket

import pytest

from tests.servers.deployment import running_worker, write_deployment
from tests.servers.programs import HOST, free_ports
from tests.support.outside import wattkeep
from wattkeep.model.errors import InputError
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep_cli.options import address


def test_a_listener_is_local_unless_a_host_is_given():
    given = ["9464", ":9464", "0.0.0.0:1", "[::1]:2"]
    local = ("127.0.0.1", 9464)
    assert list(map(address, given)) == [local, local, ("0.0.0.0", 1), ("::1", 2)]
    for text in ("", "host", "70000", "a b:1", "http://host:1"):
        with pytest.raises(InputError, match="is not an address"):
            address(text)


def test_a_port_in_use_is_one_line_and_in_json_when_the_logs_are(tmp_path):
    config = write_deployment(tmp_path, KafkaConfig(bootstrap=f"{HOST}:{free_ports(1)[0]}"))
    with socket.create_server((HOST, 0)) as taken:
        flags = "--listen", taken.getsockname()[1], "--log-format", "json"
        done = wattkeep("worker", "--config", config, *flags, cwd=tmp_path)
    line = json.loads(done.stderr)
    assert (done.returncode, line["level"]) == (1, "error")
    assert "address already in use; choose another --listen" in line["message"]


@pytest.mark.servers
def test_sinks_can_run_in_a_process_of_their_own(kafka, influx, tmp_path):
    config = write_deployment(tmp_path, kafka, influx, site="row")
    with running_worker(config, "--role", "control") as control:
        flags = "--config", config, "--speed", 0, "--duration", "10s"
        assert "obeyed 0" not in wattkeep("generate", "steady", *flags, cwd=tmp_path).stdout
    assert control.process.returncode == 0
    assert not influx.query("SELECT * FROM power")

    with running_worker(config, "--role", "sinks", "--log-format", "json") as sinks:
        query = "SELECT * FROM power WHERE level = 'site'"
        sinks.wait_for(lambda: len(influx.query(query)) == 10, "every tick")
    assert [json.loads(line)["message"] for line in sinks.output.splitlines()] == [
        "Working on history"
    ]
