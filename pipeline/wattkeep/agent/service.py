"""The agent as a whole: commands in, a controller for each host, and telemetry out.

However it ends, by a signal or by a bug of ours, it first takes every GPU to its safe limit.
"""

import asyncio
import logging
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from wattkeep.agent.actuators.local import LocalActuator
from wattkeep.agent.actuators.protocol import Actuator
from wattkeep.agent.command_filter import CommandFilter, Refusal
from wattkeep.agent.connection import BusConnection
from wattkeep.agent.gpu import Problem
from wattkeep.agent.host_controller import HostController
from wattkeep.agent.host_ports import read_host_ports
from wattkeep.agent.locks import GpuLocks
from wattkeep.agent.scope import site_hosts
from wattkeep.agent.summary import Summary
from wattkeep.agent.systemd import notify
from wattkeep.agent.targets import Targets
from wattkeep.agent.telemetry import port_line, printable, problem_line
from wattkeep.agent.training_jobs import TrainingJobs
from wattkeep.bus.protocol import Bus
from wattkeep.bus.records import Record
from wattkeep.bus.topics import Topics
from wattkeep.model.messages.commands import CapCommand, JobAssignment
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.schema.settings import Settings
from wattkeep.system.executor import SerialExecutor
from wattkeep.wire.signing import TrustedKeys

log = logging.getLogger(__name__)

CLOSE_S = 5.0
_REVIEW_S = 1.0
_PORTS_EVERY_S = 5.0
_WAITING_PER_HOST = 8


class Agent:
    def __init__(
        self,
        bus: Bus,
        deployment: Deployment,
        site: Site,
        settings: Settings,
        actuators: Sequence[Actuator],
        enforced: Collection[str],
        keys: TrustedKeys | None,
    ) -> None:
        known = site_hosts(site)
        hosts = [known[actuator.host] for actuator in actuators]
        self.summary = Summary(
            gpus=sum(host.gpus for host in hosts),
            enforced_gpus=sum(known[name].gpus for name in enforced),
        )
        self._config = deployment.agent
        self._quiet_s = settings.lease.lease_s / 2
        self._filter = CommandFilter[CapCommand | JobAssignment](keys)
        self._targets = Targets(site, hosts, settings, time.monotonic())
        self._folder = Path(deployment.folder or "")
        self._locks = GpuLocks(self._folder / self._config.lock_folder)
        self._connection = BusConnection(
            bus, Topics(bus.config, site), _WAITING_PER_HOST * len(hosts), self.summary
        )
        self._controllers = [
            HostController(
                actuator,
                host,
                self._targets,
                self._locks if host.name in enforced else None,
                self._connection.send,
                self.summary,
            )
            for actuator, host in zip(actuators, hosts, strict=True)
        ]
        own = next((x for x in self._controllers if isinstance(x.actuator, LocalActuator)), None)
        self._own_host = own and own.host.name
        self._training = own and TrainingJobs(
            own, self._targets, settings.lease.ramp_s, self._connection.send
        )
        self._active: set[tuple[str, int, Problem]] = set()
        self._commanded = 0

    async def run(self) -> None:
        """Run until cancelled."""
        enforced = self.summary.enforced_gpus
        log.info("Enforcing on %d GPUs; %d in shadow", enforced, self.summary.gpus - enforced)
        own = (
            self._connection.listen(self._targets.domains, self.hear, self._quiet_s),
            self._connection.report(),
        )
        listeners = [asyncio.create_task(job) for job in (*own, self._keep_watch())]
        if self._own_host and self._config.sysfs:
            listeners.append(
                asyncio.create_task(self._report_ports(self._own_host, self._config.sysfs))
            )
        if self._training and self._config.job_socket:
            serving = self._training.serve(self._folder / self._config.job_socket)
            listeners.append(asyncio.create_task(serving))
        rounds = [
            asyncio.create_task(each.run(self._config.interval_s)) for each in self._controllers
        ]
        notify("READY=1")
        try:
            done, _ = await asyncio.wait([*listeners, *rounds], return_when=asyncio.FIRST_COMPLETED)
        finally:
            notify("STOPPING=1")
            for task in listeners:
                task.cancel()
            await self.fall_back(rounds)
            await asyncio.wait(listeners, timeout=CLOSE_S)
        for task in done:
            task.result()

    async def fall_back(self, rounds: Sequence[asyncio.Task[None]] = ()) -> None:
        """Take every GPU to its safe limit. That takes at most `stop_s`, and `CLOSE_S` more to
        close sessions.
        """
        falls = [asyncio.create_task(controller.fall_back()) for controller in self._controllers]
        try:
            await asyncio.wait(falls, timeout=self._config.stop_s)
        finally:
            for task in (*falls, *rounds):
                task.cancel()
            self._sum_up()
            with suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_S):
                    await asyncio.wait([*falls, *rounds])
                    await asyncio.gather(
                        *(controller.actuator.close() for controller in self._controllers)
                    )
            self._locks.close()

    def hear(self, record: Record) -> None:
        verdict = self._filter.check(record.value, record.headers, time.time())
        if verdict is None:
            return
        if isinstance(verdict, Refusal):
            self.summary.refused[verdict.reason] += 1
            # Warn at 1, 2, 4, 8..., so that a flood cannot fill the disk.
            if (count := self.summary.refused[verdict.reason]).bit_count() == 1:
                log.warning(
                    "%s: refused as %s (%d so far): %s",
                    *(record.tp.topic, verdict.reason, count, printable(verdict.detail)),
                )
            return
        if isinstance(verdict.message, JobAssignment):
            self._targets.assign(verdict.message, verdict.left_s, time.monotonic())
        else:
            self.summary.commands += 1
            self._targets.obey(verdict.message, verdict.left_s, time.monotonic())
        for controller in self._controllers:
            controller.nudge()

    async def _report_ports(self, host: str, sysfs: str) -> None:
        """In a thread, since a read asks the adapter's firmware, which may hang."""
        reader = SerialExecutor()
        while True:
            with suppress(TimeoutError, OSError):
                deadline_s = time.monotonic() + _PORTS_EVERY_S
                ports = await reader.run(lambda: list(read_host_ports(Path(sysfs))), deadline_s)
                self._connection.send(port_line(host, *each, time.time_ns()) for each in ports)
            await asyncio.sleep(_PORTS_EVERY_S)

    async def _keep_watch(self) -> None:
        """A task of its own, so that a host's problems are repeated even while its controller
        hangs.
        """
        while True:
            notify("WATCHDOG=1")
            self._review()
            await asyncio.sleep(_REVIEW_S)

    def _review(self) -> None:
        now, time_ns = time.monotonic(), time.time_ns()
        active: dict[tuple[str, int, Problem], str] = {}
        commanded = 0
        for controller in self._controllers:
            host, lines = controller.host.name, []
            for index, gpu in enumerate(controller.gpus):
                target = controller.target(index)
                commanded += target.commanded
                problems = gpu.problems(target, controller.enforcing, now)
                if self._training and controller is self._training.controller:
                    self._training.amend(problems, index, now)
                for problem, detail in problems.items():
                    active[host, index, problem] = detail
                    lines.append(problem_line(host, index, problem, detail, time_ns))
            self._connection.send(lines)
        for key in sorted(active.keys() - self._active):
            self.summary.problems[key[2]] += 1
            log.warning("%s/%d: %s: %s", *key, printable(active[key]))
        for key in sorted(self._active - active.keys()):
            log.info("%s/%d: %s is over", *key)
        if commanded != self._commanded:
            level = logging.INFO if commanded > self._commanded else logging.WARNING
            log.log(level, "%d of %d GPUs hold a lease", commanded, self.summary.gpus)
        self._active, self._commanded = set(active), commanded

    def _sum_up(self) -> None:
        # Leases that end because the agent does are no news.
        self._commanded = 0
        self._review()
        for controller in self._controllers:
            if controller.enforcing:
                names = [f"{controller.host.name}/{index}" for index in range(len(controller.gpus))]
                limits_w = [gpu.state.limit_w if gpu.state else None for gpu in controller.gpus]
                self.summary.limits_w.update(zip(names, limits_w, strict=True))
                self.summary.unsafe += [names[index] for index in controller.unsafe()]
