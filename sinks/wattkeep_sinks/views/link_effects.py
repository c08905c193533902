"""Which jobs a link fault slows, and whether it stalled one."""

import math
import re
from bisect import bisect_right
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from wattkeep.model.fabric.cabled_network import CabledNetwork
from wattkeep.model.fabric.network import Network
from wattkeep.model.units import format_watts
from wattkeep.store.queries.jobs import is_a_job, latest_placements, rollups
from wattkeep.store.reading import Run

_ABOVE_THE_PORTS = re.compile(r".+/plane\d+/t(?:0-(\d+)|1-\d+)(?:/.+)?")
_STALLED_DRAW = 0.6
"""Of what the job drew before."""
_AT_ITS_CAP = 0.9
_STALLS_WITHIN_S = 30


class Stall(NamedTuple):
    job: str
    before_w: float
    after_w: float

    @property
    def words(self) -> str:
        return (
            f"{self.job} stalled with it, and its power fell from {format_watts(self.before_w)} to "
            f"{format_watts(self.after_w)} a GPU"
        )


class LinkEffects:
    def __init__(self, run: Run) -> None:
        self._run, self._site = run, run.site
        self._networks = {each.name: each for each in self._site.networks}
        self._rollups = cache(lambda job: rollups(run, job))
        self.racks = cache(self._racks)

    def _racks(self, network: str, subject: str) -> list[str]:
        """Those whose traffic crosses a link, a host or a switch."""
        own = self._networks.get(network)
        if isinstance(own, CabledNetwork):
            left = own.cabling.bandwidth(set(own.links_of(subject)))
            return sorted({rack for host, rack in own.host_racks.items() if left[host] < 1})
        if own and own.is_computed and (found := _ABOVE_THE_PORTS.fullmatch(subject)):
            return _under_t0(own, int(found[1])) if found[1] else [*own.racks]
        owner = subject.partition("/")[0]
        rack = self._site.hosts.get(owner, owner)
        return [rack] if rack in self._site.tree.index else []

    def jobs(self, network: str, subject: str, tick: int) -> list[str]:
        rows = latest_placements(self._run, self.racks(network, subject), tick)
        return sorted({row["job"] for row in rows if is_a_job(self._run, row["job"])})

    def stall(self, network: str, subject: str, start: int) -> Stall | None:
        """The first of its jobs whose draw fell just after it, for two rollups, and not by a cap.

        Where NICs spray over planes, they step round any link above their ports.
        """
        if _ABOVE_THE_PORTS.fullmatch(subject):
            return None
        for job in self.jobs(network, subject, start):
            rows = [each for each in self._rollups(job) if each["draw_w"] is not None]
            at = bisect_right(rows, start, key=lambda each: each["tick"] + each["span_s"])
            before_w = (rows[at - 1]["draw_w"] or 0) if at else 0
            for one, following in pairwise(rows[at:]):
                if one["tick"] > start + _STALLS_WITHIN_S + one["span_s"]:
                    break
                after_w = max(one["draw_w"] or 0, following["draw_w"] or 0)
                if after_w < min(
                    _STALLED_DRAW * before_w, _AT_ITS_CAP * (one["applied_w"] or math.inf)
                ):
                    return Stall(job, before_w, following["draw_w"] or 0)
        return None


def _under_t0(network: Network, t0: int) -> list[str]:
    first, last = t0 * network.t1s, min((t0 + 1) * network.t1s, network.nics) - 1
    return [*network.racks[network.rack_number(first) : network.rack_number(last) + 1]]
