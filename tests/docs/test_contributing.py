"""The examples on the contributors' page work, and the files that it names exist."""

import re
import subprocess
import sys

import pytest

from tests.docs.manual import DOCS, blocks
from tests.support.outside import ROOT

PAGE = "develop/contributing.md"
# Each plugs its example in where the page says, and prints what it gave.
TRIALS = {
    "add-a-reader": (
        """
import wattkeep
from wattkeep.ingest.formats.readers import READERS
READERS["a PDU log"] = read_pdu_log
READERS.update({name: READERS.pop(name) for name in list(READERS)[:-1]})
with open("log", "w") as log:
    log.writelines(f"[177244200{t}] pdu-7: {w} W\\n" for t, w in enumerate([52, "ERR", 52]))
with wattkeep.read_trace("log") as trace:
    watts = [int(frame.sensors.values[0]) for _, (frame,) in trace.frames()]
    print(watts, trace.describe()["input"]["skipped"])
""",
        "[52, 52, 52] 1",
    ),
    "add-an-alert": (
        """
from types import SimpleNamespace as Report
watch, later = ImbalanceWatch(), ImbalanceWatch()
for _ in range(10):
    assert not list(watch.conditions())
    watch.step([Report(power_w=100, coverage=1), Report(power_w=90, coverage=1)])
later.restore(watch.snapshot())
print(*(each.rule for each in later.conditions()))
""",
        "imbalance",
    ),
    "add-a-sink": (
        """
import asyncio, wattkeep
from wattkeep.services.embedded.loop import run_embedded
from wattkeep_generators.scenario import load_scenario
from wattkeep_generators.simulator import Simulator
site, settings = wattkeep.load_site("row"), wattkeep.Settings()
source = Simulator(site, load_scenario("steady"), settings, duration_s=3)
asyncio.run(run_embedded(wattkeep.Pipeline(site, settings), source, [Journal(Path("out"))]))
print(sum(row.get("level") == "site" for row in map(json.loads, open("out"))))
""",
        "3",
    ),
}


@pytest.mark.parametrize("section", TRIALS)
def test_an_example_works(section, tmp_path):
    (example,), (trial, expected) = blocks(f"{PAGE}#{section}", "python"), TRIALS[section]

    done = subprocess.run(
        [sys.executable, "-c", example + trial], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.stdout.strip() == expected, done.stderr


@pytest.mark.parametrize("page", [PAGE, "develop/architecture.md"])
def test_every_file_and_folder_that_is_named_exists(page):
    named = re.findall(r"`([\w/]+(?:/|\.py|\.js))`", (DOCS / page).read_text())
    roots = ("pipeline", "generators", "sinks", "cli", "config", "tests")
    paths = [
        f"{path}/" if path.is_dir() else str(path) for r in roots for path in (ROOT / r).rglob("*")
    ]

    assert len(named) > 20
    assert [n for n in named if not any(p.endswith(f"/{n}") for p in [*paths, "/tests/"])] == []
