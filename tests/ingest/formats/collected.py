"""What the readers make of a collector's file."""

from collections import Counter
from types import SimpleNamespace

from tests.ingest.traces import NOON, save
from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.readers import read_batches
from wattkeep.ingest.sources.files.finding import find_files, open_text


def collect(folder, content, name="n1.txt", **options):
    """Rows are seconds after noon (or after 1970), device and watts."""
    (file,) = find_files([save(folder, content, name)])
    with open_text(file, lambda _: None) as text:
        batches = list(read_batches(text, ReadOptions(**options)))
    found = SimpleNamespace(rows=[], skipped=Counter(), batches=batches)
    for batch in batches:
        for at_ms, device, watts in zip(batch.time_ms, batch.device, batch.watts, strict=True):
            found.rows.append((at_ms / 1000 % NOON, batch.names[device], round(float(watts), 6)))
        found.skipped.update({reason: len(lines) for reason, lines in batch.skipped.items()})
    found.assumed, found.notes = batches[-1].assumed, " ".join(batches[-1].notes)
    found.watts = {device: watts for _, device, watts in found.rows}
    return found


def dcgm(field, value, t=None, gpu=0, labels=""):
    stamp = "" if t is None else f" {(NOON + t) * 1000}"
    return f'DCGM_FI_DEV_{field}{{gpu="{gpu}",Hostname="n1"{labels}}} {value}{stamp}\n'


def points(*lines, t=0):
    return "".join(f"{line} {(NOON + t) * 10**9}\n" for line in lines)
