import json

import pytest

from tests.ingest.traces import NOON, read, save
from wattkeep.ingest.formats.batch import Skip
from wattkeep.ingest.sources.files.trace import read_trace
from wattkeep.model.errors import InputError


def event(seconds, value, key="power_reading"):
    fields = {"time_ms": (NOON + seconds) * 1000, "key": key, "value": value}
    return f":::MLLOG {json.dumps(fields)}\n"


def test_readings_are_named_after_the_file_and_other_events_are_passed_over(tmp_path):
    log = (
        "starting\n" + event(0, 0.94, "conversion_eff") + event(0, 400) + "0: " + event(2, "410.5")
    )
    result = read(tmp_path, log, "node_7.txt")
    assert (result.rows, result.skipped) == ([(0, "node_7", 400), (2, "node_7", 410.5)], {})


def test_bad_events_are_skipped_with_their_reason(tmp_path):
    log = event(0, None) + event(1, "x") + ":::MLLOG {\n" + event(3, 400) + event(4, 400)[:-3]
    assert read(tmp_path, log).skipped == {
        1: Skip.NO_VALUE,
        2: Skip.NOT_A_NUMBER,
        3: Skip.BAD_JSON,
        5: Skip.CUT_SHORT,
    }


def test_a_training_log_with_no_power_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"result\.txt:1: there are no power readings"):
        read_trace(save(tmp_path, event(0, 3, "train_loss"), "result.txt"))


def test_files_of_one_name_in_different_folders_are_different_devices(tmp_path):
    for folder in "ab":
        save(tmp_path, event(0, 400), f"{folder}/power.log")
    with read_trace(tmp_path) as trace:
        assert trace.site.tree.names[1:] == ("a/power", "b/power")
