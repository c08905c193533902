"""Works out each GPU's limit from job assignments and commands. `now` is a monotonic time.

A GPU takes the cap of the job that runs on it, or the lowest of its rack's jobs if that is unsure.
A command counts in a domain only while its job assignment is valid, since a cap means nothing to a
host that cannot tell its job. Anything short of a running lease gives a ceiling, never a raise.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from wattkeep.agent.leases import Leases
from wattkeep.agent.scope import Host
from wattkeep.model.arrays import F64
from wattkeep.model.jobs import unknown_job
from wattkeep.model.messages.commands import NO_LIMIT_W, CapCommand, JobAssignment
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings


@dataclass(frozen=True, slots=True)
class Target:
    limit_w: int
    floor_w: int
    commanded: bool
    """Whether a lease is running. If not, the cap and the floor are only upper bounds, and a lower
    value stays.
    """


class Targets:
    def __init__(self, site: Site, hosts: Iterable[Host], settings: Settings, now: float) -> None:
        self._racks = {
            name: _Rack(site, name, settings, now) for name in {host.rack for host in hosts}
        }
        self.domains = {rack.domain for rack in self._racks.values()}
        self._newest: list[tuple[CapCommand, float]] = []
        """A command for very many jobs comes in several parts with one tick."""

    def obey(self, command: CapCommand, left_s: float, now: float) -> None:
        parts = [part for part in self._newest if part[0].tick == command.tick]
        self._newest = [*parts, (command, now + left_s)]
        for rack in self._racks.values():
            if now < rack.assigned_until:
                rack.accept(command, now, now + left_s)

    def assign(self, assignment: JobAssignment, left_s: float, now: float) -> None:
        jobs_in: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
        for name, job, members in zip(
            assignment.rack, assignment.job, assignment.members, strict=True
        ):
            jobs_in[name][job] = members
        for name in jobs_in.keys() & self._racks.keys():
            rack = self._racks[name]
            rack.assign(jobs_in[name], now + left_s)
            # Commands and assignments travel apart, so the newest command may know a new job
            # already.
            for part, expires in self._newest:
                rack.accept(part, now, expires)

    def target(self, host: Host, index: int, now: float) -> Target:
        rack = self._racks[host.rack]
        return rack.target(rack.jobs_on(host.name, index), now)

    def lease_left_s(self, host: Host, index: int, now: float) -> float:
        rack = self._racks[host.rack]
        return rack.leases.first_expiry(list(rack.jobs_on(host.name, index))) - now

    def stop_ramp_w_per_s(self, host: Host) -> float | None:
        staging = self._racks[host.rack].leases.staging
        return staging.stop_ramp_w_per_s if staging else None

    def safe(self, host: Host, index: int) -> Target:
        """The lower of the last cap and the fallback."""
        rack = self._racks[host.rack]
        safe_w = rack.leases.safe_caps()[list(rack.jobs_on(host.name, index))].min()
        return Target(math.floor(safe_w), 0, commanded=False)


class _Rack:
    def __init__(self, site: Site, name: str, settings: Settings, now: float) -> None:
        at = site.tree.index[name]
        device, share = site.tree.devices[at], site.fallback_share
        share = 0 if site.beyond_fallback[at] else share
        highest_w = min(device.max_cap_w, NO_LIMIT_W)
        run_w = min(highest_w, settings.dimmer.gpu_limit_w or highest_w)
        self._run_w = max(run_w, device.min_cap_w)
        self._fallback_w = max(highest_w * (1 if share is None else share), device.min_cap_w)
        self._mix = site.platforms
        self._platform = self._mix.index.get(device.platform, self._mix.main)
        self._sitting: dict[str, tuple[int, ...]] = {}
        self._steady: dict[tuple[int, ...], tuple[Target, float]] = {}
        """For the jobs of some GPUs: their target, and when its first lease runs out."""
        self.domain: int = site.tree.domain.item(at)
        self.assigned_until = -math.inf
        self.leases = Leases([unknown_job(name, 0).name], *self._terms(1), now, settings.lease)

    def accept(self, command: CapCommand, now: float, expires: float) -> None:
        self.leases.accept(self._mix.for_hosts(command, self._platform), now, expires)
        self._steady.clear()

    def assign(self, members: dict[str, tuple[str, ...]], until: float) -> None:
        self.leases.follow(list(members), *self._terms(len(members)))
        self.assigned_until = until
        self._sitting, self._steady = {}, {}
        for job, names in enumerate(members.values()):
            for name in names:
                self._sitting[name] = (*self._sitting.get(name, ()), job)

    def jobs_on(self, host: str, index: int) -> tuple[int, ...]:
        known = self._sitting.get(f"{host}/{index}") or self._sitting.get(host)
        return known or tuple(self.leases.index.values())

    def target(self, jobs: tuple[int, ...], now: float) -> Target:
        """It is asked several times a second for each GPU, and most GPUs share their answer."""
        if (known := self._steady.get(jobs)) is None or now >= known[1]:
            leases, rows = self.leases, list(jobs)
            target = Target(
                math.floor(leases.caps(now)[rows].min()),
                math.floor(leases.floors(now)[rows].min()),
                now < self.assigned_until and bool(leases.commanded(now)[rows].all()),
            )
            known = self._steady[jobs] = target, min(self.assigned_until, leases.first_expiry(rows))
        return known[0]

    def _terms(self, jobs: int) -> tuple[F64, F64]:
        return np.full(jobs, self._run_w, np.float64), np.full(jobs, self._fallback_w, np.float64)
