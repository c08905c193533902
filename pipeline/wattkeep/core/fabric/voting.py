"""Finds the links behind lossy paths, by a vote.

A path that loses packets gives 1/h to each of its h links. The top link explains its paths, which
then leave the vote, and so on. Only silent loss votes: a trimmed or marked packet is congestion,
which clears by itself.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from wattkeep.model.arrays import I64, Bools
from wattkeep.model.fabric.network import Network
from wattkeep.model.fabric.paths import NO_LINK, Purpose, entropy_parts, links_crossed
from wattkeep.model.messages.frames import PathCounts

# Loss on one or two data paths could be on any of their links. A probe targets one link, so one is
# enough.
_MIN_PATHS = 3
_MAX_ROUNDS = 32
_SCATTER = 2_654_435_761


@dataclass
class PathEvidence:
    blamed: dict[int, tuple[int, int]] = field(default_factory=dict)
    """For each newly accused link, the packets lost and sent on the paths that it explains."""
    still_losing: dict[int, tuple[int, int]] = field(default_factory=dict)
    passed: dict[int, int] = field(default_factory=dict)
    """Of the links already known: the same for their lossy paths, and the packets on clean ones."""


def vote(
    network: Network, parts: Sequence[PathCounts], known: Collection[int], min_loss: float
) -> PathEvidence:
    evidence = PathEvidence()
    if not parts:
        return evidence
    rows = [(part.source, part.destination, part.entropy, part.sent, part.lost) for part in parts]
    source, destination, value, sent, lost = np.concatenate(
        [np.array(each, np.int64) for each in rows], axis=1
    )
    links = links_crossed(network, source, destination, value)
    voting = (lost > 0) & (lost >= min_loss * sent)
    if known:
        is_known = np.isin(links, list(known))
        voting &= ~is_known.any(axis=1)
        _follow_known(evidence, links, is_known, lost, sent)

    weight = np.where(entropy_parts(value)[2] == Purpose.DATA.value, 1, _MIN_PATHS)
    if not _any_has_support(links[voting], weight[voting]):
        return evidence
    figures = np.array([weight, lost, sent])[:, voting]
    for link, (support, lost_here, sent_here) in _winners(network, links[voting], figures):
        if support >= _MIN_PATHS:
            evidence.blamed[link] = lost_here, sent_here
    return evidence


def _follow_known(evidence: PathEvidence, links: I64, known: Bools, lost: I64, sent: I64) -> None:
    for row, column in np.argwhere(known).tolist():
        link = int(links[row, column])
        if lost[row]:
            lost_so_far, sent_so_far = evidence.still_losing.get(link, (0, 0))
            evidence.still_losing[link] = lost_so_far + int(lost[row]), sent_so_far + int(sent[row])
        else:
            evidence.passed[link] = evidence.passed.get(link, 0) + int(sent[row])


def _any_has_support(links: I64, weight: I64) -> bool:
    """Stray losses seldom share a link, and then there is no need to count the vote."""
    named = links.repeat(weight, axis=0).ravel()
    named = named[named != NO_LINK]
    named.sort()
    return bool(np.count_nonzero(named[_MIN_PATHS - 1 :] == named[: 1 - _MIN_PATHS]))


def _winners(network: Network, links: I64, figures: I64) -> Iterator[tuple[int, list[int]]]:
    """Links with the sums of the figures of their paths.

    A link that every one of its paths prefers would be on top in its turn, so each round takes all
    of those at once. A dead switch then needs a few rounds, and not one for each link.
    """
    names, index = np.unique(links, return_inverse=True)
    index, real = index.reshape(links.shape), links != NO_LINK
    # On a tie the link further out wins: the one nearer in has more paths, and they would show it.
    tier = np.searchsorted([network.ports, network.first_long_link], names, side="right")
    tie = tier * 1e-6 + names * _SCATTER % 2**32 * 1e-16
    for _ in range(_MAX_ROUNDS):
        if not len(index):
            return
        share = real / real.sum(axis=1, keepdims=True)
        votes = np.bincount(index.ravel(), share.ravel(), len(names)).round(5) + tie
        best = np.where(real, votes[index], -1).argmax(axis=1)
        choice = index[np.arange(len(index)), best]
        crossings = np.bincount(index[real], minlength=len(names))
        won = (np.bincount(choice, minlength=len(names)) == crossings) & (crossings > 0)
        sums = np.array([np.bincount(choice, each, len(names)) for each in figures], np.int64)
        yield from zip(names[won].tolist(), sums[:, won].T.tolist(), strict=True)
        left = ~won[choice]
        index, real, figures = index[left], real[left], figures[:, left]
