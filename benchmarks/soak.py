"""Faults in random order against three real brokers and InfluxDB, under a simulated site.

python -m benchmarks.soak [MINUTES] [SEED]

Topics are lost only in the last third, since a log with holes cannot be replayed. It exits 1 if a
breaker trips, or if any result stored before that differs from a replay of the recorded log.
"""

import asyncio
import random
import signal
import sys
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from tests.faults.history import differences
from tests.faults.rig import Rig, litter, overload
from tests.servers.influx import InfluxNode
from tests.servers.kafka import Broker
from tests.servers.kafka_cluster import Cluster, delete_topic
from tests.servers.receiver import http_receiver
from tests.support.outside import wattkeep
from wattkeep.model.messages.results import PowerRows
from wattkeep.schema.deployment.file import KafkaConfig


class Faults:
    """Each method harms the deployment, mends it, and returns when control was due to be back."""

    def __init__(self, rig: Rig, cluster: Cluster, influx: InfluxNode, rng: random.Random) -> None:
        self.rig, self.cluster, self.influx, self.rng = rig, cluster, influx, rng

    def _end(self, worker, number: int) -> float:
        began_s = time.time()
        worker.send(number)
        worker.process.wait()
        # A replacement comes late, so that the survivor alone has to take over.
        time.sleep(18)
        self.rig.add_worker()
        return began_s

    def kill_the_site_stage(self) -> float:
        return self._end(self.rig.site_holder(), signal.SIGKILL)

    def kill_the_other_worker(self) -> float:
        holder = self.rig.site_holder()
        return self._end(next(w for w in self.rig.alive if w is not holder), signal.SIGKILL)

    def terminate_a_worker(self) -> float:
        return self._end(self.rng.choice(self.rig.alive), signal.SIGTERM)

    def stall_a_worker(self) -> float:
        worker, began_s = self.rng.choice(self.rig.alive), time.time()
        worker.send(signal.SIGSTOP)
        time.sleep(self.rng.uniform(10, 30))
        worker.send(signal.SIGCONT)
        return began_s

    def _harm_a_leader(self, harm, mend) -> float:
        broker = self.cluster.leader_of(self.rng.choice(self.rig.topics.stages))
        began_s = time.time()
        harm(broker)
        time.sleep(self.rng.uniform(15, 40))
        mend(broker)
        self.cluster.wait_until_in_sync(self.rig.topics.all)
        return began_s

    def kill_a_broker(self) -> float:
        return self._harm_a_leader(Broker.kill, Broker.start)

    def hang_a_broker(self) -> float:
        return self._harm_a_leader(Broker.pause, Broker.resume)

    def kill_a_gateway(self) -> float:
        alive = [each.process for each in self.rig.gateways if each.process.poll() is None]
        began_s = time.time()
        alive[0].kill()
        time.sleep(self.rng.uniform(5, 15))
        self.rig.add_gateway()
        return began_s

    def lose_a_topic(self) -> float:
        topics, began_s = self.rig.topics, time.time()
        topic = self.rng.choice([topics.site_log, topics.power, topics.snapshots])
        delete_topic(self.cluster.address, topic)
        time.sleep(10)
        return began_s

    def kill_influxdb(self) -> float:
        began_s = time.time()
        self.influx.kill()
        time.sleep(self.rng.uniform(10, 30))
        self.influx.start()
        return began_s

    def stall_influxdb(self) -> float:
        began_s = time.time()
        self.influx.pause()
        time.sleep(self.rng.uniform(10, 30))
        self.influx.resume()
        return began_s

    def write_garbage(self) -> float:
        began_s = time.time()
        asyncio.run(litter(self.rig))
        return began_s

    def reload(self) -> float:
        setting = f"alerts.resolve_s={self.rng.randint(5, 30)}s"
        flags = "--config", self.rig.config, "--set", setting
        done = wattkeep("control", "reload", *flags, cwd=self.rig.folder)
        assert done.returncode == 0, done.stderr
        return time.time()


def scenario(minutes: int) -> dict:
    """Overloads come and go, so that faults meet cuts, releases and calm alike."""
    plan = overload(at_s=20)
    plan["duration"] = f"{minutes + 10}m"
    for at_s in range(150, minutes * 60, 200):
        lull = {"event": "demand", "job": "batch", "demand": 0.3, "at": at_s, "until": at_s + 50}
        plan["events"] += [lull, {"event": "link-flap", "at": at_s + 70, "until": at_s + 110}]
    return plan


def pauses_s(rig: Rig, moments: list[float]) -> list[float]:
    """From each moment to the command for the first later tick that had every domain's report."""
    sites = (each for each in rig.results(PowerRows) if each.level[0] == "site")
    whole = {each.tick for each in sites if each.coverage[0] > 0.99}
    sent = [(at_s, each.tick) for at_s, each in rig.timed_cap_commands() if each.tick in whole]
    return [min(at_s for at_s, tick in sent if tick > moment) - moment for moment in moments]


def harm(faults: Faults, names: list[str], minutes: float, moments: dict[str, list[float]]) -> None:
    """Every fault has its turn before any has another."""
    rig, rng, due = faults.rig, faults.rng, []
    until_s = time.time() + 60 * minutes
    while time.time() < until_s:
        name = (due := due or rng.sample(names, len(names))).pop()
        print(time.strftime("%H:%M:%S"), name, flush=True)
        moments[name].append(getattr(faults, name)())
        rig.wait_until_shared()
        rig.run_on(rng.randint(5, 15))


def main(minutes: int = 20, seed: int = 0) -> int:
    moments, folder = defaultdict(list), Path(tempfile.mkdtemp(prefix="wattkeep-soak-"))
    (folder / "influx").mkdir()
    print(f"seed {seed}; logs in {folder}", flush=True)
    with (
        Cluster(folder) as cluster,
        InfluxNode(folder / "influx") as influx,
        http_receiver() as receiver,
        Rig(
            folder, KafkaConfig(bootstrap=cluster.address), influx.database("soak"), receiver, 30.0
        ) as rig,
    ):
        for _ in range(2):
            rig.add_gateway()
        rig.start(scenario(minutes), seed=seed)
        faults = Faults(rig, cluster, influx, random.Random(seed))
        others = [name for name in vars(Faults) if name[0] != "_" and name != "lose_a_topic"]
        harm(faults, others, minutes * 2 / 3, moments)
        rig.recorder.process.terminate()
        rig.run_on(10)
        last = ["lose_a_topic"] * 4 + ["hang_a_broker", "kill_a_gateway", "kill_the_site_stage"]
        harm(faults, last, minutes / 3, moments)
        run = rig.finish()
        compared, wrong, gaps = differences(rig)
        for name, own in moments.items():
            pauses = ", ".join(f"{each:.1f}" for each in sorted(pauses_s(rig, own)))
            print(f"{name:<24} whole control again after {pauses} s")
        sent = [at_s for at_s, _ in rig.timed_cap_commands()]
        print(f"longest gap between commands: {max(b - a for a, b in pairwise(sent)):.1f} s")
    posts = [post.headers["webhook-id"] for post in receiver.posts]
    print(f"{run['ticks']} ticks, {run['lost_ticks']} lost; score {run['score']}")
    print(f"{len(set(posts))} posts to the hook, {len(posts) - len(set(posts))} repeated")
    print(f"{len(gaps)} seconds of an MSB have no power in the history")
    print(f"{compared} points compared, {len(wrong)} missing or different", *wrong[:10], sep="\n")
    return int(bool(wrong or run["score"]["breaker_trips"] or run["lost_ticks"]))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
