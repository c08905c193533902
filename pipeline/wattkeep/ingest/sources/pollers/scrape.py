"""Scrapes an exporter."""

from urllib.parse import urlsplit

from wattkeep.ingest.sources.http_client import HttpClient
from wattkeep.ingest.sources.pollers.protocol import Poll
from wattkeep.model.errors import DeviceError, InputError, RunError
from wattkeep.model.names import printable


class ScrapePoller:
    def __init__(
        self, client: HttpClient, url: str, instance: str, interval_s: float, timeout_s: float
    ) -> None:
        # A query may hold a token.
        self.name = urlsplit(url)._replace(query="", fragment="").geturl()
        if instance != client.name:
            self.name += f" for {printable(instance)}"
        self._instance = instance
        self.interval_s, self.timeout_s = interval_s, timeout_s
        self._client = client

    async def poll(self) -> Poll:
        try:
            status, body = await self._client.fetch("", {})
        except (InputError, RunError) as error:
            raise DeviceError(str(error)) from None
        if status != 200:
            remedy = "; check its token or password" if status in (401, 403) else ""
            raise DeviceError(f"it answered {status}{remedy}")
        return Poll(text=body, instance=self._instance)

    async def close(self) -> None:
        await self._client.close()
