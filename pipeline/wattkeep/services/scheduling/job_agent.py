"""The job agent: job commands in, and a controller for each scheduler.

When it is stopped, it undoes all that it did. If it is killed, a successor goes on from the marks,
and `release` undoes those that have lapsed.
"""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from wattkeep.agent.actuators.jobs.kubernetes import KubernetesActuator
from wattkeep.agent.actuators.jobs.protocol import JobActuator
from wattkeep.agent.actuators.jobs.slurm import SlurmActuator
from wattkeep.agent.job_controller import Authority, JobController, JobSummary
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import JobCommand
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.services.gateway.jobs import JobSource
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.scheduling.feed import JobFeed
from wattkeep.system.tasks import until_first_ends

_STEP_S, _STOP_S = 0.5, 60.0
_ROUNDS_TO_UNDO = 3


def build_job_actuators(deployment: Deployment) -> list[JobActuator]:
    """For the schedulers that the jobs come from. Nothing is contacted. Raises InputError."""
    config, place = deployment.gateway.jobs, deployment.document.place
    actuators: list[JobActuator] = []
    if config.scheduler:
        actuators.append(
            SlurmActuator(JobSource(deployment).commands, deployment.agent.slurm_signal)
        )
    if config.kubernetes:
        actuators.append(
            KubernetesActuator(config.kubernetes, place(("gateway", "jobs", "kubernetes")))
        )
    if not actuators:
        raise InputError(
            f"{place(('gateway', 'jobs'))}: there is no scheduler to act on; give `scheduler: "
            "slurm` or `kubernetes` under gateway.jobs"
        )
    return actuators


class JobAgent:
    def __init__(self, actuators: Sequence[JobActuator]) -> None:
        self.summary = JobSummary()
        self._controllers = {each.name: JobController(each, self.summary) for each in actuators}

    async def run(
        self, feed: JobFeed, authority: Authority, refresh_s: float, metrics: ServiceMetrics
    ) -> None:
        """Until cancelled. A scheduler is read each `refresh_s`, and at once if there is work."""
        follow = partial(self._follow, feed, authority, refresh_s, metrics)
        try:
            await until_first_ends(feed.run(), *map(follow, self._controllers))
        finally:
            if authority.scope:
                await self.release()

    async def release(self, only_lapsed: bool = False) -> None:
        """What is left undone stands in the summary's failures."""

        async def undo(controller: JobController) -> None:
            for _ in range(_ROUNDS_TO_UNDO):
                await controller.release(time.time() if only_lapsed else math.inf)
                if not controller.failures:
                    return

        self.summary.failures = [f"The schedulers did not answer within {_STOP_S:g} s"]
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOP_S):
                await asyncio.gather(*map(undo, controllers := self._controllers.values()))
            self.summary.failures = [cause for each in controllers for cause in each.failures]

    async def _follow(
        self,
        feed: JobFeed,
        authority: Authority,
        refresh_s: float,
        metrics: ServiceMetrics,
        name: str,
    ) -> None:
        controller, due_s = self._controllers[name], 0.0
        hold_s = authority.settings.scheduling.hold_s
        followed: object = None
        while True:
            command = feed.command
            metrics.trouble("commands", feed.trouble(authority.settings.lease.lease_s))
            if _gist(command) != followed or time.monotonic() >= due_s:
                followed = _gist(command)
                await controller.follow(command, authority)
                metrics.trouble(name, next(iter(controller.failures), None))
                due_s = time.monotonic() + (0 if controller.is_busy else min(refresh_s, hold_s / 4))
            await asyncio.sleep(_STEP_S)


def _gist(command: JobCommand | None) -> object:
    return command and (command.closed_by.tobytes(), command.shed)
