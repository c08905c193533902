import io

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


@pytest.mark.parametrize("chunk_bytes", [513, 514, 515, 1 << 20])
@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *(("Süd", each) for each in ("cp1252", "utf-16-le", "utf-16-be", "utf-32")),
        *((name, each) for name in ("ق", "機架") for each in ("utf-8", "utf-8-sig", "utf-16")),
    ],
)
def test_text_is_the_same_in_any_encoding_wherever_it_is_cut(
    monkeypatch, name, encoding, chunk_bytes
):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk_bytes)
    content = f"0,{name},7\r\n" * 200
    opened = text.Text("-", "-", io.BytesIO(content.encode(encoding)).read)
    assert b"".join(each.data for each in opened.chunks()).decode() == content.replace("\r", "")
