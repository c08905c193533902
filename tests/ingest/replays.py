"""What the readers and `wattkeep replay` make of a file, whole."""

import json

from typer.testing import CliRunner

from tests.ingest.traces import save
from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.readers import read_batches
from wattkeep.ingest.sources.files.finding import find_files, open_text
from wattkeep_cli.main import app


def read_all(folder, content, **options):
    (file,) = find_files([save(folder, content)])
    with open_text(file, lambda _: None) as text:
        return list(read_batches(text, ReadOptions(**options)))


def summary(folder, path, *flags):
    """The run's summary. A refusal is raised as the InputError that the command would print."""
    out = folder / f"run-{len(list(folder.glob('run-*')))}"
    arguments = ["replay", str(path), "--json", "--out", str(out), *flags]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)
