"""All the pollers that a deployment file asks for."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from wattkeep.ingest.sources.http_client import HttpClient
from wattkeep.ingest.sources.pollers.devices import DevicePollers
from wattkeep.ingest.sources.pollers.infiniband import InfinibandPoller
from wattkeep.ingest.sources.pollers.prometheus import PrometheusPoller
from wattkeep.ingest.sources.pollers.protocol import Poller
from wattkeep.ingest.sources.pollers.scrape import ScrapePoller
from wattkeep.ingest.sources.prometheus.client import PrometheusClient
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.loading import Deployment


def build_pollers(deployment: Deployment, site: Site) -> list[Poller]:
    """Reads their profiles and secrets, and contacts none. Raises InputError."""
    devices = DevicePollers(deployment, site)
    pollers = [*devices.snmp(), *devices.modbus(), *devices.redfish(), *_over_http(deployment)]
    folder = Path(deployment.folder or "")
    pollers += [InfinibandPoller(each, site, folder) for each in deployment.gateway.infiniband]
    seen = Counter[str]()
    for poller in pollers:
        seen[name := poller.name] += 1
        poller.name += f" ({seen[name]})" * (seen[name] > 1)
    return pollers


def _over_http(deployment: Deployment) -> Iterator[Poller]:
    for i, scrape in enumerate(deployment.gateway.scrape):
        place = deployment.document.place(("gateway", "scrape", i))
        headers, tls = {"Accept": "text/plain", **scrape.headers(place)}, scrape.tls(place)
        for url, instance in scrape.endpoints:
            # The poll's own time-out ends first, so that one cause always has the same words.
            client = HttpClient(url, headers, tls, place, 2 * scrape.timeout_s)
            yield ScrapePoller(client, url, instance, scrape.interval_s, scrape.timeout_s)
    for i, server in enumerate(deployment.gateway.prometheus):
        place = deployment.document.place(("gateway", "prometheus", i))
        for query in server.queries:
            asker = PrometheusClient(server.url, server, place, server.timeout_s)
            yield PrometheusPoller(asker, server, query)
