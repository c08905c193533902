"""`generate`, `worker` and `simulate` as a user runs them, against real servers."""

import pytest

from tests.servers.deployment import running_worker, write_deployment
from tests.servers.programs import HOST, free_ports
from tests.support.keys import Pair
from tests.support.outside import wattkeep, wattkeep_json
from wattkeep.schema.deployment.file import KafkaConfig

FIVE_KINDS = {"p70", "power", "cap", "oscillation", "link_fault"}


def measurements(influx):
    return {row["name"] for row in influx.query("SHOW MEASUREMENTS")}


@pytest.mark.servers
def test_a_worker_holds_a_generated_site_and_reports_it(kafka, influx, receiver, tmp_path):
    signing = Pair().saved(tmp_path)
    config = write_deployment(tmp_path, kafka, influx, receiver, site="hall", signing=signing)
    with running_worker(config, "--notify") as worker:
        run = wattkeep_json("generate", "demo", "--config", config, "--speed", 0, cwd=tmp_path)
        worker.wait_for(lambda: measurements(influx) >= FIVE_KINDS, "all five kinds of result")
        worker.wait_for(
            lambda: (
                {(post.json["type"], post.json.get("status")) for post in receiver.posts}
                == {("alert", "firing"), ("alert", "resolved"), ("reroute", None)}
            ),
            "an alert to fire and to resolve, and a reroute",
        )
    assert worker.process.returncode == 0
    assert run["commands"] > run["refused"] == 0
    assert "Traceback" not in worker.output

    free = wattkeep_json("simulate", "demo", "--policy", "none", cwd=tmp_path)["score"]
    assert run["score"]["breaker_trips"] == 0
    assert run["score"]["over_limit_s"] < free["over_limit_s"] / 2
    assert run["score"]["throughput"] < 1

    # In spans where a job's cap was in force, its hosts drew no more than that.
    highest_w = influx.query("SELECT max(draw_w) FROM job")[0]["max"]
    jobs = influx.query("SELECT * FROM job")
    capped = [row for row in jobs if row["cap_w"] and row["applied_w"] < 0.95 * highest_w]
    assert capped
    assert all(row["draw_w"] <= 1.02 * row["applied_w"] for row in capped)


@pytest.mark.servers
def test_an_embedded_run_writes_to_influxdb_and_calls_no_hook_unasked(influx, receiver, tmp_path):
    config = write_deployment(tmp_path, influx=influx, receiver=receiver)
    summary = wattkeep_json("simulate", "demo", "--config", config, cwd=tmp_path)
    (total,) = influx.query("SELECT mean(power_w) FROM power WHERE level = 'site'")
    assert measurements(influx) >= FIVE_KINDS
    assert total["mean"] == pytest.approx(summary["power"]["mean_w"], rel=0.005)
    assert len(influx.query("SELECT * FROM alert")) == len(summary["alerts"]) > 0
    assert not receiver.posts


@pytest.mark.servers
def test_a_second_run_with_no_worker_starts_after_the_first_and_says_so(kafka, tmp_path):
    config = write_deployment(tmp_path, kafka.model_copy(update={"grace_s": 0.1}), site="row")
    flags = ["generate", "steady", "--config", config, "--speed", 0]
    assert wattkeep_json(*flags, "--duration", "5m", cwd=tmp_path)["ticks"] == 300
    second = wattkeep(*flags, "--duration", "2s", cwd=tmp_path)
    assert "obeyed 0 commands" in second.stdout
    assert "an earlier run was ahead of the clock" in second.stderr
    assert "run `wattkeep worker`" in second.stderr


@pytest.mark.parametrize("command", ["generate", "worker"])
def test_an_unreachable_broker_is_a_one_line_error(command, tmp_path):
    address = f"{HOST}:{free_ports(1)[0]}"
    config = write_deployment(tmp_path, KafkaConfig(bootstrap=address))
    done = wattkeep(command, "--config", config, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert line.startswith(f"Kafka at {address} cannot be reached")


def test_an_unknown_site_is_reported_at_its_line(tmp_path):
    done = wattkeep("worker", "--config", write_deployment(tmp_path, site="hal"), cwd=tmp_path)
    assert done.returncode == 2
    assert 'deployment.yaml:1: site "hal" is unknown; did you mean "hall"?' in done.stderr
