"""Tells hosts which job they run, so that each finds its own cap in a command.

Assignments go out when jobs move, and again every few ticks for a host that has just started. They
carry a lease as a command does, so a backlog or a copied record cannot move a GPU to another job.
"""

from wattkeep.model.messages.commands import JobAssignment
from wattkeep.model.messages.frames import Origin, PowerFrame
from wattkeep.model.topology.site import Site

_REPEAT_S = 5


class AssignmentPublisher:
    def __init__(self, site: Site, lease_s: int) -> None:
        self._tree, self._lease_s = site.tree, lease_s
        # A short lease must not run out between two repeats.
        self._repeat_s = max(min(_REPEAT_S, lease_s // 3), 1)
        self._told: dict[int, tuple[int, object]] = {}
        """For each domain: the tick of its last assignment, and what that was made from."""

    def due(self, frame: PowerFrame, wall_s: float) -> list[JobAssignment]:
        """The assignments that are due, after a frame that its stage has accepted."""
        # An assignment must stay valid for as long as the last command sent before its next repeat.
        expires = frame.tick + self._lease_s + self._repeat_s
        if frame.origin is not Origin.LIVE or expires <= wall_s:
            return []
        placement = frame.placement
        source = placement.key, frame.members
        if frame.domain in self._told:
            tick, told = self._told[frame.domain]
            # Domains take turns to repeat, since signing them all in one tick delays its caps.
            turn = frame.tick - (frame.tick - frame.domain) % self._repeat_s
            if frame.tick <= tick or (told == source and turn <= tick):
                return []
        self._told[frame.domain] = frame.tick, source
        names, first = self._tree.names, self._tree.domain_bounds[frame.domain]
        racks = tuple(names[first + rack] for rack in placement.rack.tolist())
        jobs = tuple(placement.jobs[job].name for job in placement.job.tolist())
        members = frame.members or ((),) * len(racks)
        return [
            JobAssignment(frame.tick, frame.origin, expires, frame.domain, racks, jobs, members)
        ]
