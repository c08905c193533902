from contextlib import closing
from itertools import pairwise
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.ingest.sources.files.spool import RECORD, Spool


@given(st.lists(st.lists(st.integers(-5, 30), max_size=20)), st.integers(1, 30), st.integers(1, 30))
def test_blocks_hold_everything_in_order_and_never_split_a_moment(batches, run_rows, block_rows):
    times = [time for batch in batches for time in batch]
    records = np.zeros(len(times), RECORD)
    records["time_ms"], records["line"] = times, range(len(times))
    with (
        patch("wattkeep.ingest.sources.files.spool._IN_MEMORY_BYTES", 200),
        closing(Spool(run_rows, block_rows)) as spool,
    ):
        for part in np.split(records, np.cumsum([len(batch) for batch in batches], dtype=int)):
            spool.add(part)
        blocks = list(spool.blocks())
    got = [(row["time_ms"], row["line"]) for block in blocks for row in block]
    assert got == sorted(zip(times, range(len(times)), strict=True))
    assert all(a["time_ms"][-1] < b["time_ms"][0] for a, b in pairwise(blocks))
