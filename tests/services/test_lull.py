from wattkeep.services.worker.lull import Lull


def moments(due_s):
    """The tenths of a second that suit, after a burst from 100 s to 100.24 s."""
    lull = Lull(snapshot_s=30)
    lull.worked(100, 100.1)
    lull.worked(100.15, 100.24)
    return [tenth for tenth in range(2, 15) if lull.suits(100.05 + tenth / 10, due_s)]


def test_a_snapshot_starts_soon_after_a_burst_or_when_none_follows():
    assert moments(due_s=99) == [3, 4, 5, 13, 14]


def test_one_that_is_overdue_takes_any_idle_moment_and_none_is_early():
    assert moments(due_s=85) == [*range(3, 15)]
    assert moments(due_s=102) == []
