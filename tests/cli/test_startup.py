import pytest

from benchmarks.speed.startup import HELP, REPLAY, imported, write_trace

SERVERS = {"faust", "aiokafka", "aiohttp", "influxdb_client"}


def test_help_imports_nothing_heavy(tmp_path):
    packages = imported(HELP, tmp_path)

    assert "typer" in packages
    assert not packages & {*SERVERS, "pandas", "plotly", "numpy"}


def test_replay_of_a_small_file_imports_no_client_of_a_server(tmp_path):
    write_trace(tmp_path)
    packages = imported(REPLAY, tmp_path)

    assert "numpy" in packages
    assert (tmp_path / "run/report.html").is_file()
    assert not packages & SERVERS


@pytest.mark.parametrize("command", ["check row", "plan provision --budget 1MW"])
def test_commands_that_read_no_trace_leave_pandas_alone(tmp_path, command):
    packages = imported(["-m", "wattkeep_cli", *command.split()], tmp_path)

    assert "numpy" in packages
    assert not packages & {*SERVERS, "pandas"}
