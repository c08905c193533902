import pytest

from wattkeep.ingest.formats import text
from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.readers import read_batches
from wattkeep.model.errors import InputError


def test_lines_from_a_pipe_become_readings_as_they_arrive():
    arriving = [b"time,device,watts\n0,a,700\n1,a,7", b"10\n", b"2,a,720\n"]
    batches = read_batches(text.Text("-", "-", lambda _: arriving.pop(0), 2), ReadOptions())
    assert (next(batches).watts.tolist(), len(arriving)) == ([700], 2)
    assert (next(batches).watts.tolist(), len(arriving)) == ([710], 1)


@pytest.mark.parametrize(("start", "megabytes"), [(b"x", 4), (b"[", 64)])
def test_an_endless_line_is_refused(start, megabytes):
    with pytest.raises(InputError, match=f"-:1: the line is longer than {megabytes} MB"):
        read_batches(text.Text("-", "-", lambda size: start * size), ReadOptions())
