"""What a gateway reads beside its topics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from wattkeep.ingest.sources.pollers.configured import build_pollers
from wattkeep.ingest.sources.pollers.protocol import Poller
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.services.gateway.jobs import JobSource
from wattkeep.services.gateway.listener import Listener


@dataclass(frozen=True)
class GatewaySources:
    pollers: Sequence[Poller] = ()
    listener: Listener | None = None
    jobs: JobSource | None = None

    @classmethod
    def of(cls, deployment: Deployment, site: Site) -> Self:
        """Nothing is contacted. Raises InputError."""
        jobs, listen = deployment.gateway.jobs, deployment.gateway.listen
        return cls(
            build_pollers(deployment, site),
            Listener.of(listen, deployment.document.place(("gateway", "listen")))
            if listen
            else None,
            JobSource(deployment) if jobs.has_source else None,
        )
