import pytest

from tests.ingest.traces import NOON, read
from wattkeep.ingest.formats.batch import Skip
from wattkeep.model.errors import InputError

BARE = "# gpu    pwr  gtemp\n# Idx      W      C\n    0    300     60\n    1    410      -\n"
TIMED = (
    "#Date       Time        gpu   pwr gtemp\n#YYYYMMDD   HH:MM:SS    Idx     W     C\n"
    " 20260317   12:00:00      0   300    60\n 20260317   12:00:01      0   310    61\n"
)
AS_CSV = "#Date, Time, gpu, pwr\n20260317, 12:00:00, 0, 300\n20260317, 12:00:01, 0, 310\n"


@pytest.mark.parametrize("content", [TIMED, AS_CSV])
def test_times_come_from_the_date_and_time_columns(tmp_path, content):
    assert read(tmp_path, content).rows == [(0, "power/gpu0", 300), (1, "power/gpu0", 310)]


def test_rounds_with_no_times_are_an_interval_apart(tmp_path):
    with pytest.raises(InputError, match=r":7: the rows have no timestamps.*--interval.*-o DT"):
        read(tmp_path, BARE * 2)
    result = read(tmp_path, BARE + BARE.replace("300", "  -") + BARE, interval_s=2)
    assert [(t + NOON, watts) for t, _, watts in result.rows] == [
        *((0, 300), (0, 410), (2, 410), (4, 300), (4, 410))
    ]
    assert result.skipped == {7: Skip.NO_VALUE}


def test_a_row_that_lost_a_cell_is_not_read(tmp_path):
    assert read(tmp_path, BARE + "   2    61\n").skipped == {5: Skip.WRONG_WIDTH}


def test_output_without_power_says_so(tmp_path):
    with pytest.raises(InputError, match=r":1: .*no power field.*-s p"):
        read(tmp_path, "# gpu  sm  mem\n# Idx   %    %\n    0  99   10\n")
