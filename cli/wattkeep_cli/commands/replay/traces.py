"""`wattkeep replay` for traces: whole files, or a pipe as its lines arrive."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from wattkeep.ingest.formats.ports.reading import holds_power, read_ports, shows_ports
from wattkeep.ingest.formats.readers import read_batches
from wattkeep.ingest.formats.readers.coolant import CoolantLog
from wattkeep.ingest.formats.zones import find_zone
from wattkeep.ingest.inventory.jobs import JobRecord, read_job_file
from wattkeep.ingest.mapping.file_mapping import with_mapping
from wattkeep.ingest.sources.files.coolant_trace import CoolantTrace
from wattkeep.ingest.sources.files.finding import TraceFile, find_files
from wattkeep.ingest.sources.files.pipe import OpenPipe
from wattkeep.ingest.sources.files.port_trace import PortTrace
from wattkeep.ingest.sources.files.stream import Stream
from wattkeep.ingest.sources.files.trace import Trace, read_trace
from wattkeep.model.errors import InputError
from wattkeep.model.names import counted
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.services.embedded.pipe_source import PipeSource, read_opening
from wattkeep.services.embedded.trace_source import PortSource, TraceSource
from wattkeep_cli.commands.replay.request import Request
from wattkeep_cli.output.alert_lines import AlertLines, tell


@dataclass(frozen=True)
class Traces:
    request: Request
    site: Site | None
    settings: Settings
    jobs: Sequence[JobRecord]
    notes: Sequence[str] = ()
    """On where the files came from."""

    def replay(self, inputs: Sequence[Path | TraceFile]) -> None:
        files = find_files(each for each in inputs if isinstance(each, Path))
        files += [each for each in inputs if isinstance(each, TraceFile)]
        if self._replay_coolant(files):
            return
        reading = self.request.reading
        # Looking for ports reads a file more than once, which a named pipe does not allow.
        may_be_ports = all(file.path.is_file() for file in files) and not (
            reading.power_column or reading.reference_column or reading.unit
        )
        # Like-named columns of counters would pass for a wide table of power.
        shown = [file for file in files if may_be_ports and shows_ports(file, reading)]
        if shown and self._replay_ports(files):
            return
        try:
            trace = self._read_power([file for file in files if file not in shown] or files)
        except InputError:
            if may_be_ports and not shown and self._replay_ports(files):
                return
            raise
        with trace:
            # The ports of a site's own networks come with its power, as they do live.
            mixed = set() if trace.site.networks else trace.sources_with_ports
            beside = [x for x in files if x in shown or (x.source in mixed and x.path.is_file())]
            ports = None
            try:
                ports = self._read_ports(beside, None) if beside else None
            except InputError as error:
                trace.notes.append(f"Its ports were not read: {error}.")
            self._run(trace, ports)

    def _run(self, trace: Trace, ports: PortTrace | None) -> None:
        site = trace.site
        if ports and site.networks:
            trace.notes.append("Files of ports alone were left out; replay them by themselves.")
            ports = None

        def describe() -> dict[str, Any]:
            described = trace.describe()
            described["notes"] += self.notes
            if ports:
                own = ports.describe()
                described["input"]["ports"] = own["input"]
                described["notes"] += own["notes"]
            return described

        site = replace(site, networks=ports.site.networks) if ports else site
        source = TraceSource(trace, ports, paced=bool(self.request.speed))
        self.request.run(site, trace.settings, source, source.progress, describe)

    def _read_ports(self, files: Sequence[TraceFile], site: Site | None) -> PortTrace | None:
        with reading_bar() as on_progress:
            log = read_ports(files, self.request.reading, on_progress)
        return PortTrace(log, site, self.request.deployment.gateway.names) if log else None

    def _replay_coolant(self, files: Sequence[TraceFile]) -> bool:
        """False if the files hold no coolant readings. Any power among them is replayed too."""
        request, log, rest = self.request, CoolantLog(self.request.reading), []
        for file in files:
            # A named pipe cannot be read twice.
            found, others = log.read(file) if file.path.is_file() else (False, True)
            if others and (not found or holds_power(file, request.reading)):
                rest.append(file)
        if not log.connectors:
            return False
        if not any(file.named or holds_power(file, request.reading) for file in rest):
            rest = []
        if not rest and request.limit_w is not None:
            raise InputError(f"--limit: {request.title} holds coolant and no power; leave it out")
        with self._read_power(rest) if rest else nullcontext() as power:
            names = request.deployment.gateway.names
            trace = CoolantTrace(log, self.site, self.settings, names, power)
            source = TraceSource(trace)
            request.run(trace.site, trace.settings, source, source.progress, trace.describe)
        return True

    def _replay_ports(self, files: Sequence[TraceFile]) -> bool:
        """False if the files hold some power, or no ports."""
        request = self.request
        if any(holds_power(file, request.reading) for file in files):
            return False
        if (trace := self._read_ports(files, self.site)) is None:
            return False
        if request.limit_w is not None or request.jobs:
            flag = "--jobs" if request.jobs else "--limit"
            raise InputError(f"{flag}: {request.title} holds ports and no power; leave it out")
        source = PortSource(trace)
        request.run(trace.site, self.settings, source, source.progress, trace.describe)
        return True

    def _read_power(self, files: Sequence[TraceFile]) -> Trace:
        with reading_bar() as on_progress:
            return read_trace(
                files,
                site=self.site,
                limit_w=self.request.limit_w,
                settings=self.settings,
                options=self.request.reading,
                jobs=self.jobs,
                on_progress=on_progress,
                gateway=self.request.deployment.gateway,
            )

    def follow(self, pipe: OpenPipe, grace_s: float) -> None:
        """A line that cannot be read ends the run, which is kept, and is then raised."""
        text, gateway = pipe.text(), self.request.deployment.gateway
        batches = read_batches(text, with_mapping(self.request.reading, self.site, gateway))
        collection = read_opening(text.source, batches)
        with Trace(
            collection, self.site, self.request.limit_w, self.settings, self.jobs, config=gateway
        ) as opening:
            stream = Stream(collection, opening, bool(self.site), grace_s, time.monotonic(), tell)
            devices = counted(opening.describe()["input"]["devices"], "device")
        tell(f"Watching {devices}. Ctrl-C ends the run and writes its report.")
        source = PipeSource(stream, batches)
        # The pipe sets the pace.
        replace(self.request, speed=None).run(
            stream.site, stream.settings, source, lambda: None, stream.describe, [AlertLines()]
        )
        if source.failure:
            raise source.failure


def prepare_traces(request: Request) -> Traces:
    """Read all that is needed beside the traces. Raises InputError."""
    deployment, site = request.deployment, None
    settings = deployment.settings.with_overrides(request.overrides)
    if request.site is not None:
        site = load_site(request.site)
    elif deployment.site:
        site = load_site(deployment.site, deployment.folder)
    if request.jobs is None:
        return Traces(request, site, settings, ())
    if site is None:
        raise InputError("--jobs: jobs are placed on the hosts and racks of a site; add --site")
    return Traces(
        request,
        site,
        settings,
        read_job_file(request.jobs, find_zone(request.reading.tz), request.reading.date_order),
    )


@contextmanager
def reading_bar(title: str = "Reading") -> Iterator[Callable[[float], None]]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share: bar.update(
            task, completed=share, description=title if share < 1 else "Putting in order"
        )
