"""Makes the fixtures in `v1/`, with the release's own code: python -m tests.release.capture_v1

It imports the release's private modules, so it does not follow when today's code moves.
"""

import asyncio
import base64
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import get_args

from tests.release.checkout import FIXTURES, release_environment

START = 1_767_225_600
SNAPSHOT_S = 200
CURTAILED_W = 40_000


def save(name, values):
    (FIXTURES / name).write_text(json.dumps(values, indent=1, ensure_ascii=False) + "\n")


def text(data):
    return base64.b64encode(data).decode()


def cli(line):
    command = [sys.executable, "-m", "wattkeep_cli", *line.split()]
    subprocess.run(command, cwd=FIXTURES, check=True, stdout=subprocess.DEVNULL)


class LiveSite:
    """The three stages of a worker, under simulated telemetry that is marked as live."""

    def __init__(self):
        from tests.keys import Pair, trusting
        from wattkeep.model.deployment import KafkaConfig
        from wattkeep.model.setup import Setup
        from wattkeep.runtime.seat import Seat, Seating
        from wattkeep.transport.topics import Topics

        from wattkeep import Settings, load_site

        self.pair = Pair()
        self.setup = Setup(load_site(FIXTURES / "files/site.yaml"), Settings())
        self.topics = Topics(KafkaConfig(), self.setup.site)
        seating = Seating(self.topics, self.setup, trusting(self.pair))
        self.seats = {place: Seat(seating, place) for place in self.topics.stages}
        self.messages = []

    def give(self, message, tick):
        from wattkeep.transport.readers import Record

        from wattkeep.wire.codec import encode

        self.messages.append(message)
        if seat := self.seats.get(self.topics.place(message)):
            payload = encode(message)
            headers = self.pair.signer.sign(payload)
            record = Record(seat.place, seat.next_offset or 0, payload, headers, tick * 1000)
            for output in seat.begin(record, tick, tick) + seat.conclude():
                self.give(output, tick)


def capture_live_site():
    from msgspec.structs import replace
    from wattkeep.model.commands import Command, Curtail, Freeze
    from wattkeep.model.frames import Origin, PowerFrame
    from wattkeep.model.results import Calibrations
    from wattkeep_generators.policies import Trial

    from wattkeep.store.recording import Kind, new_recording
    from wattkeep.wire.codec import encode
    from wattkeep.wire.snapshots import seal_snapshot
    from wattkeep_generators.scenario import load_scenario

    live, scenario = LiveSite(), load_scenario(FIXTURES / "files/scenario.yaml")
    simulator = Trial(live.setup.site, scenario, live.setup.settings).simulator(START)
    orders = {
        150: Curtail(START + 150, CURTAILED_W, START + 180, START + 3600, 1000.0),
        190: Freeze(START + 190),
    }
    (FIXTURES / "recording.wkr").unlink(missing_ok=True)
    with new_recording(FIXTURES / "recording.wkr", live.setup) as recording:
        for second, given in enumerate(simulator):
            told = len(live.messages)
            if second == SNAPSHOT_S:
                for seat in live.seats.values():
                    (FIXTURES / f"{seat.name}.snapshot").write_bytes(seal_snapshot(seat.pack()))
                known = asyncio.run(capture_checkpoint(live))
            if order := orders.get(second):
                order = replace(order, issued_ms=given.tick * 1000)
                recording.append(Kind.ORDER, given.tick, encode(order))
                live.give(order, given.tick)
            for frame in (replace(each, origin=Origin.LIVE) for each in given.frames):
                kind = Kind.POWER if isinstance(frame, PowerFrame) else Kind.NIC
                recording.append(kind, given.tick, encode(frame))
                live.give(frame, given.tick)
            for command in (each for each in live.messages[told:] if isinstance(each, Command)):
                simulator.obey(command)
    learnt = next(
        each
        for each in live.messages
        if isinstance(each, Calibrations) and each.tick >= START + 180
    )
    gains = dict(zip(learnt.device, learnt.gain.tolist(), strict=True))
    save("at-the-snapshots.json", known | {"next_gains": gains})
    return live


async def capture_checkpoint(live):
    """Of the hooks' feed, with notices that have not left. Gives what the stages then knew."""
    from wattkeep.model.deployment import load_deployment
    from wattkeep.model.frames import Origin
    from wattkeep.model.results import Alert, Windows
    from wattkeep_cli.outputs import hooks

    from wattkeep.wire.checkpoints import Checkpoint, seal_checkpoint

    deployment = load_deployment(FIXTURES / "files/deployment.yaml")
    (notifier,) = hooks(deployment, live.setup, Origin.LIVE, "wattkeep", True, True)
    for result in (each for each in live.messages if isinstance(each, Alert | Windows)):
        notifier.offer([result])
    alerts = {each.id: each for each in live.messages if isinstance(each, Alert)}
    still_open = {name: each.rule for name, each in alerts.items() if each.end is None}
    sinks = {Origin.LIVE: {notifier.name: await notifier.settle()}}
    checkpoint = Checkpoint(1234, 1200, {"wattkeep.site/0/1": (1233, 2)}, {}, {*still_open}, sinks)
    (FIXTURES / "hooks.checkpoint").write_bytes(seal_checkpoint(checkpoint))
    return {
        "tick": START + SNAPSHOT_S,
        "curtailed_w": CURTAILED_W,
        "open_alerts": still_open,
        "unsent_notices": [json.loads(body) for *_, body in notifier._staged],
    }


def capture_messages(live):
    """The last of each kind, and the InfluxDB lines of those that are results."""
    from wattkeep.model.results import Table
    from wattkeep.wire.setup import encode_setup
    from wattkeep_sinks.influx_lines import LineWriter

    from tests.wire.test_snapshots import closed_loop, trial
    from wattkeep import Origin, Pipeline
    from wattkeep.model import commands, reports
    from wattkeep.wire.codec import AnyMessage, encode

    messages = [
        commands.Resume(START, issued_ms=START * 1000),
        commands.EndCurtail(START),
        commands.Maintenance(START, 0, START, START + 60, ("r1*",)),
        commands.Silence(START, START, START + 60, ("r1",)),
        commands.Reload(START, encode_setup(live.setup)),
        reports.Deadline(START),
        reports.Late(START, 0),
        reports.Skipped(START, START + 5),
    ]
    for case in (
        ("coolant-loss", "row", "cooling.max_pue=1.01"),
        ("link-faults", "row"),
        ("oscillation", "row", f"grid.profile={FIXTURES}/files/grid.yaml"),
    ):
        run = trial(*case)
        pipeline = Pipeline(run.site, run.settings)
        messages += [each for _, outputs in closed_loop(run, pipeline) for each in outputs]
        messages += pipeline.finish()
    last = {type(each): each for each in (*messages, *live.messages)}
    assert not (missing := set(get_args(AnyMessage)) - last.keys()), missing
    writer, stored = LineWriter("lab", Origin.LIVE, "wattkeep"), {}
    for message in last.values():
        payload = encode(message)
        stored[message.__struct_config__.tag] = entry = {"value": text(payload)}
        if isinstance(message, commands.ForHosts | commands.OperatorOrder):
            entry["headers"] = live.pair.signer.sign(payload)
        if isinstance(message, Table):
            entry["first_influxdb_lines"] = list(writer.lines(message))[:2]
    save("messages.json", dict(sorted(stored.items())))
    (FIXTURES / "worker.pub").write_bytes(live.pair.public)


def capture_gradients():
    import numpy as np

    from wattkeep import Compression, decode_gradient

    gradient, stored = np.random.default_rng(0).normal(size=40), []
    for keep, bits in ((0.25, 2), (0.25, 4), (0.5, 8), (1, 32)):
        data = Compression(keep, bits).encode(gradient)
        stored.append({"bytes": text(data), "values": decode_gradient(data, 40).tolist()})
    (FIXTURES / "gradients.json").write_text(json.dumps(stored) + "\n")


def capture(scratch):
    from wattkeep_sinks.dashboard.views import VIEWS

    from tests.release.golden import COMMANDS, output_of
    from tests.release.surface import surface

    capture_messages(capture_live_site())
    capture_gradients()
    (FIXTURES / "files/policy.yaml").unlink(missing_ok=True)
    search = "--population 3 --generations 1 --duration 20m --bound 2"
    cli(f"schedule train {search} --out files/policy.yaml")
    cli(f"simulate files/scenario.yaml --site files/site.yaml --out {scratch}/run")
    (FIXTURES / "run.db.gz").write_bytes(gzip.compress((scratch / "run/run.db").read_bytes()))
    summary = json.loads((scratch / "run/summary.json").read_text())
    save("summary.json", summary | {"run": "run"})
    pages = ["/", "/page.css", "/page.js", "/plotly.js", *(f"/api/{name}" for name in VIEWS)]
    save("routes.json", {"dashboard": pages, "monitor": ["/metrics", "/healthz", "/readyz"]})
    save("surface.json", surface())
    (FIXTURES / "golden").mkdir(exist_ok=True)
    for name in COMMANDS:
        save(f"golden/{name}.json", output_of(name, scratch / name))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if sys.argv[1:] == ["--in-the-release"]:
            capture(Path(folder))
        else:
            again = [sys.executable, "-m", __spec__.name, "--in-the-release"]
            subprocess.run(again, env=release_environment(Path(folder)), check=True)
