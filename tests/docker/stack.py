"""`make stack`: the pipeline of docker/compose.yaml from local programs, without Grafana."""

import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.docker.services import DATABASE, WORKERS, Services
from tests.servers.influx import InfluxNode
from tests.servers.kafka import Broker

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GUIDE = """\
A simulated hall is running under two workers.

  Kafka       {broker}
  InfluxDB    {influx}, database {database}
{processes}
  Deployment  {config}
  Logs        {folder}

Try, in another terminal:

  curl -G '{influx}/query?db={database}&pretty=true' \\
    --data-urlencode "q=SELECT last(peak_7s_w) FROM power WHERE level = 'msb' GROUP BY device"
  curl http://{worker}/metrics
  .venv/bin/wattkeep control freeze --config {config}
  .venv/bin/wattkeep control resume --config {config}

The MSBs overload a minute into each five. Ctrl-C stops everything and deletes its data."""


def _say(text):
    print(text, flush=True)


def _interrupt(*_):
    # A second signal would cut the clean-up short, and leave servers running.
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _describe(services, name):
    address = f", http://{services.addresses[name]}" if name in WORKERS else ""
    return f"  {name:<12}process {services.running[name].process.pid}{address}"


def _keep_running(services):
    """As `restart: unless-stopped` does."""
    while True:
        time.sleep(1)
        for name, program in list(services.running.items()):
            if (status := program.process.poll()) is not None:
                last = "".join(program.output.splitlines(keepends=True)[-1:]) if status > 0 else ""
                services.start(name)
                _say(f"{name} ended with status {status}, and was started again.")
                _say(last + _describe(services, name))


def _run(folder):
    for name in ("influxdb", "kafka"):
        (folder / name).mkdir()
    database = InfluxNode(folder / "influxdb")
    _say("Starting InfluxDB and Kafka. The first time, Maven fetches Kafka.")
    broker = Broker(folder / "kafka")
    with ExitStack() as started:
        influx = started.enter_context(database).database(DATABASE)
        started.enter_context(broker)
        services = started.enter_context(Services(folder, broker.address, influx.url))
        _say("Starting the workers and the generator.")
        services.up()
        _say(
            _GUIDE.format(
                broker=broker.address,
                influx=influx.url,
                database=DATABASE,
                processes="\n".join(_describe(services, name) for name in services.running),
                config=services.config,
                folder=folder,
                worker=services.addresses[WORKERS[0]],
            )
        )
        _keep_running(services)


def main():
    for number in _SIGNALS:
        signal.signal(number, _interrupt)
    folder = Path(tempfile.mkdtemp(prefix="wattkeep-stack-"))
    try:
        _run(folder)
    except KeyboardInterrupt:
        shutil.rmtree(folder)
        _say("Stopped.")
    except pytest.skip.Exception as missing:
        shutil.rmtree(folder)
        sys.exit(f"The stack cannot start: {missing}")
    except (AssertionError, pytest.fail.Exception) as failure:
        sys.exit(f"The stack cannot start: {failure}\nThe logs are in {folder}")


if __name__ == "__main__":
    main()
