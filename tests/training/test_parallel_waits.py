"""Real PyTorch on CPU, in two ranks: the waits of DDP and FSDP are found."""

import pytest

from tests.training.pytorch import two_ranks

pytestmark = pytest.mark.servers
LATE_S = 0.3


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What rank 0 saw while it waited for rank 1."""
    return two_ranks("parallel_job", tmp_path_factory.mktemp("ranks"))


@pytest.mark.parametrize(
    "wait",
    [
        "DDP's gradients",
        "DDP's buffers",
        "compiled DDP's gradients",
        "FSDP's weights going forward",
        "FSDP's weights going backward",
        "FSDP's gradients",
    ],
)
def test_the_wait_is_marked_with_no_work_in_it_and_no_weight_changes(seen, wait):
    found = dict(seen[wait])

    assert found.pop("longest_wait_s") > LATE_S / 3
    assert found == {
        "open_after_step": False,
        "work_within_waits": 0,
        "fault": None,
        "same_weights": True,
    }


def test_batches_that_are_only_accumulated_have_no_wait(seen):
    assert seen["accumulated"] == 1


def test_a_copy_or_a_saved_model_marks_nothing(seen):
    assert seen["copies"] == {"own": 2, "others": 0}
