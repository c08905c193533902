"""What a snapshot holds does not depend on the names in the code."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from enum import Enum
from itertools import islice
from pathlib import Path

import wattkeep
import wattkeep.services.worker.partition_state
from tests.support.messages import plain
from tests.support.outside import ROOT
from tests.support.snapshots import closed_loop, snapshot, trial
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.state import CLASS_OF_TAG
from wattkeep.wire.snapshots import field_names

PINNED = Path(__file__).with_name("stored-names.json")
GO_ON = """
import pickle, sys
from tests.support.messages import plain
from tests.support.snapshots import restored
import wattkeep.core.power.renamed

data, ticks = pickle.load(sys.stdin.buffer)
pipeline = restored(data)
outputs = [pipeline.step(tick.tick, tick.frames, tick.orders) for tick in ticks]
pickle.dump(plain(outputs), sys.stdout.buffer)
"""


def test_no_tag_or_stored_name_changes_or_disappears():
    """UPDATE_NAMES=1 adds new ones to the file. To change one, write a migration."""
    now = {
        tag: [each.value for each in kind] if issubclass(kind, Enum) else [*field_names(kind)]
        for tag, kind in sorted(CLASS_OF_TAG.items())
    }
    pinned = json.loads(PINNED.read_text())
    lost = [(tag, n) for tag, names in pinned.items() for n in names if n not in now.get(tag, ())]
    assert lost == []
    if os.environ.get("UPDATE_NAMES"):
        lines = (f" {json.dumps(tag)}: {json.dumps(names)}" for tag, names in now.items())
        PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert json.loads(PINNED.read_text()) == now


def refactor(package):
    """Move Dimmer and rename it. Rename every private attribute that the core stores."""
    (package / "core/power/dimmer.py").rename(package / "core/power/renamed.py")
    private = {
        attribute
        for kind in CLASS_OF_TAG.values()
        for attribute in getattr(kind, "stored_fields", ())
        if attribute.startswith("_")
    }
    assert len(private) > 100
    # In a sentence, as in an alert's text, Dimmer is followed by another word.
    names = re.compile(rf"\b({'|'.join(private)}|Dimmer(?!'s| [a-z]))\b")
    for path in (package / "core").rglob("*.py"):
        source = path.read_text().replace("core.power.dimmer ", "core.power.renamed ")
        path.write_text(names.sub(r"\1_renamed", source))
    assert "class Dimmer_renamed(" in (package / "core/power/renamed.py").read_text()


def test_a_snapshot_restores_bit_for_bit_after_classes_modules_and_attributes_are_renamed(tmp_path):
    refactor(shutil.copytree(Path(wattkeep.__file__).parent, tmp_path / "wattkeep"))
    run = trial("demo", "row", "grid.profile=ieso")
    loop = closed_loop(run, pipeline := Pipeline(run.site, run.settings))
    assert len(list(islice(loop, 200))) == 200
    taken = snapshot(pipeline)
    ticks, expected = zip(*loop, strict=True)

    done = subprocess.run(
        [sys.executable, "-c", GO_ON],
        input=pickle.dumps((taken, ticks)),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"},
        check=True,
    )

    assert pickle.loads(done.stdout) == plain(expected)
