import pytest

from wattkeep.ingest import text
from wattkeep.ingest.batch import ReadOptions
from wattkeep.ingest.readers import read_batches
from wattkeep.model.errors import InputError


def test_lines_from_a_pipe_become_readings_as_they_arrive():
    arriving = [b"time,device,watts\n0,a,700\n1,a,7", b"10\n", b"2,a,720\n"]
    batches = read_batches(text.Text("-", "-", lambda _: arriving.pop(0), 2), ReadOptions())
    assert (next(batches).watts.tolist(), len(arriving)) == ([700], 2)
    assert (next(batches).watts.tolist(), len(arriving)) == ([710], 1)


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="-:1: the line is longer than 1 MB"):
        read_batches(text.Text("-", "-", lambda size: b"x" * size), ReadOptions())
