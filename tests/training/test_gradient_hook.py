"""Real PyTorch on CPU, in two ranks that train through the hook."""

import pytest

from tests.training.pytorch import two_ranks

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    return two_ranks("compressed_job", tmp_path_factory.mktemp("ranks"))


def test_it_trains_to_within_a_point_on_under_a_tenth_of_the_bytes(seen):
    plain, compressed = seen["plain"], seen["compressed"]

    assert plain["accuracy"] > 0.9
    assert compressed["accuracy"] > plain["accuracy"] - 0.01
    assert compressed["plain_bytes"] == 4 * plain["values"] * plain["steps"]
    assert 0 < compressed["sent_bytes"] < compressed["plain_bytes"] / 10
    assert compressed["alike"]


def test_its_bytes_are_those_of_the_codec(seen):
    assert seen["unlike"] == []


def test_a_stale_sender_is_skipped_and_an_older_one_weighs_less(seen):
    assert seen["stale"] == {"worst": pytest.approx(0, abs=1e-5), "skipped": 2}


def test_an_overflow_in_one_rank_reaches_the_other_and_the_next_step_starts_clean(seen):
    assert seen["overflow"]["worst"] < 1e-5


def test_under_a_scaler_weights_move_as_far_as_the_steps_that_were_taken(seen):
    least, most = seen["scaled"]

    # Up to four steps are owed at the overflow, and as many at the end.
    assert 296 - 8.1 < least <= most < 296.1


def test_gradients_may_be_of_half_precision(seen):
    assert seen["half"]["worst"] < 2e-3


def test_a_warning_to_one_rank_has_all_of_them_save_once(seen):
    assert seen["warned"] == [False, True, False]
