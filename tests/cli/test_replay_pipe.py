import gzip
import json
import random
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.ingest.traces import save, table
from tests.servers.deployment import write_deployment
from tests.servers.programs import running
from tests.support.outside import WATTKEEP, wattkeep_json


def nvidia_smi(seconds):
    """Two GPUs at 700 W, in local time with no zone."""
    rows = (f"2026/03/17 12:00:{t:02}.000, {gpu}, 700.00 W\n" for t in seconds for gpu in (0, 1))
    return "".join(rows).encode()


@contextmanager
def watching(folder, *flags):
    command = [*WATTKEEP, "replay", "-", "--out", "run", *flags]
    with running(command, folder / "log", cwd=folder, stdin=subprocess.PIPE, bufsize=0) as watch:
        with watch.process.stdin as pipe:
            pipe.write(b"timestamp, index, power.draw [W]\n" + nvidia_smi(range(12)))
            watch.wait_for_output("Watching 2 devices")
            yield watch
        assert watch.process.wait(60) == 0, watch.output
    assert (folder / "run" / "report.html").exists()


def test_overload_and_silence_page_while_the_pipe_is_open_and_ctrl_c_keeps_the_run(
    tmp_path, receiver
):
    config = write_deployment(tmp_path, receiver=receiver)
    flags = ("--notify", "--config", config, "--limit", "1kW", "--set", "sensors.stale_s=2")
    with watching(tmp_path, *flags) as watch:
        watch.wait_for(
            lambda: "no-data" in [post.json["rule"] for post in receiver.posts], "a page"
        )
        watch.wait_for_output("CRITICAL no-data")
        watch.process.send_signal(signal.SIGINT)
        watch.process.wait(60)
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert receiver.posts[0].json["rule"] != "no-data"
    assert (summary["interrupted"], summary["dimmer"]["episodes"]) == (True, 1)
    assert summary["power"]["mean_w"] == pytest.approx(1400)


def test_the_end_of_input_ends_the_run_with_every_line(tmp_path):
    with watching(tmp_path, "--grace", "1m") as watch:
        watch.process.stdin.write(nvidia_smi(range(12, 15)))
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert (summary["interrupted"], summary["input"]["readings"]) == (False, 30)
    assert summary["alerts"] == []


def test_an_unsorted_file_gives_the_same_result_piped_gzipped_or_redirected(tmp_path):
    rows = [(t, device, 100 + 7 * t) for t in range(40) for device in "ab"]
    random.Random(0).shuffle(rows)
    expected = wattkeep_json("replay", save(tmp_path, table(rows)), cwd=tmp_path)
    with save(tmp_path, gzip.compress(table(rows).encode()), "power.gz").open("rb") as zipped:
        for how in ({"input": table(rows)}, {"stdin": zipped}):
            found = wattkeep_json("replay", "-", cwd=tmp_path, **how)
            assert (found["input"], found["power"]) == (expected["input"], expected["power"])
