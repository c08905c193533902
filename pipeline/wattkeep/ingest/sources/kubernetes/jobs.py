"""Follows the running pods and the resource claims of a Kubernetes cluster, as jobs."""

import asyncio
import logging
from typing import Any

from wattkeep.ingest.inventory.jobs.pods import Pod, ResourceClaim, pod_jobs
from wattkeep.ingest.inventory.jobs.record import JobRecord
from wattkeep.ingest.sources.http_client import HttpClient
from wattkeep.ingest.sources.kubernetes.api import KubernetesApi, RefusedError, Watched
from wattkeep.schema.deployment.gateway import KubernetesConfig
from wattkeep.system.tasks import all_to_their_end

log = logging.getLogger(__name__)


class KubernetesJobs:
    def __init__(self, config: KubernetesConfig, place: str) -> None:
        """Nothing is contacted. Raises InputError."""
        self.api = KubernetesApi(config, place)
        self.pods = Watched(Pod, "/api/v1/pods", {"fieldSelector": "status.phase=Running"}, place)
        self._claims = Watched(ResourceClaim, "/apis/resource.k8s.io/v1/resourceclaims", {}, place)
        self._said: set[str] = set()

    async def read(self, *more: Watched[Any]) -> list[JobRecord]:
        """`more` are refreshed meanwhile. Raises InputError."""
        notes = list[str]()

        async def refresh_claims(client: HttpClient) -> None:
            try:
                await self._claims.refresh(client)
            except RefusedError as error:
                notes.append(f"GPUs that pods hold by resource claims are not seen: {error}")

        async with self.api.connected() as client:
            refreshes = (each.refresh(client) for each in (self.pods, *more))
            await all_to_their_end(*refreshes, refresh_claims(client))
        objects = [*self.pods.by_id.values()], [*self._claims.by_id.values()]
        records = await asyncio.to_thread(pod_jobs, *objects, notes.append)
        for note in sorted(set(notes) - self._said):
            log.warning("%r", note)
        self._said = set(notes)
        return records
