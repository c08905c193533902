"""Sums up the attributions of one episode: the job that is named now, and for the whole of it."""

from collections.abc import Collection
from typing import TypeAlias

from wattkeep.model.state import Stored, stored

Shares: TypeAlias = dict[str, float]
"""By job: the part of a swing's amplitude that would go if the job ran steadily."""

NAMING_SHARE = 0.6
"""Clear of a half, so that noise does not choose between two equal jobs."""
_SOONEST_S = 4
_JOBS_KEPT = 32


class Blame(Stored, tag="swing_blame"):
    shares: Shares = stored("shares")
    """From the latest attribution that reached a verdict."""
    due: int = stored("due")
    _began: int = stored("began")
    _looked: int = stored("looked")
    _share_s: dict[str, float] = stored("share_s")
    _told_s: int = stored("told_s")

    def __init__(self, tick: int) -> None:
        self.shares = {}
        self.due = self._began = self._looked = tick
        self._share_s = {}
        self._told_s = 0

    def take(self, tick: int, shares: Shares | None, latest_s: int) -> None:
        """Attribution runs often while the episode is young, and then every `latest_s`."""
        elapsed_s, self._looked = max(tick - self._looked, 1), tick
        self.due = tick + min(max((tick - self._began) // 2, _SOONEST_S), latest_s)
        if shares is None:
            return
        self.shares = shares
        self._told_s += elapsed_s
        for job, share in shares.items():
            self._share_s[job] = self._share_s.get(job, 0.0) + share * elapsed_s
        largest = sorted(self._share_s.items(), key=lambda each: -each[1])
        self._share_s = dict(largest[:_JOBS_KEPT])

    def keep_to(self, jobs: Collection[str]) -> None:
        """Stop blaming jobs that have left, since the swing goes on without them."""
        self.shares = {job: share for job, share in self.shares.items() if job in jobs}

    @property
    def job(self) -> str | None:
        return single_out(self.shares)[0]

    def named(self, *, ongoing: bool) -> tuple[str, float] | tuple[None, None]:
        """The job and its share: at present, or on average through the episode."""
        shares = self.shares
        if not ongoing:
            shares = {job: share_s / self._told_s for job, share_s in self._share_s.items()}
        return single_out(shares)


def single_out(shares: Shares) -> tuple[str, float] | tuple[None, None]:
    # Jobs that partly cancel can each have a large share.
    large = [(job, share) for job, share in shares.items() if share >= NAMING_SHARE]
    return large[0] if len(large) == 1 else (None, None)
