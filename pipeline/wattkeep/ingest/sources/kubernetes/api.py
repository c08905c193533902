"""Lists and watches the objects of a Kubernetes cluster.

Each kind is listed once, a page at a time. From then on a short watch brings what has changed,
so a refresh costs what happened and not the size of the cluster.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Generic, TypeVar

import msgspec

from wattkeep.ingest.inventory.jobs.pods import KubernetesObject
from wattkeep.ingest.sources.http_client import HttpClient, TooMuchError
from wattkeep.model.errors import InputError, RunError
from wattkeep.schema.deployment.gateway import KubernetesConfig

T = TypeVar("T", bound=KubernetesObject)
_PAGE, _WATCH_S, _TIMEOUT_S = 500, 1, 20.0


class KubernetesApi:
    def __init__(self, config: KubernetesConfig, place: str) -> None:
        """Nothing is contacted. Raises InputError."""
        self._config, self.place, self._tls = config, place, config.tls(place)
        config.headers(place)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[HttpClient]:
        """Whatever goes wrong with the server is raised as InputError."""
        config, place = self._config, self.place
        # A service account's token is replaced every hour or so.
        client = HttpClient(config.url, config.headers(place), self._tls, place, _TIMEOUT_S)
        try:
            async with client:
                yield client
        except RunError as error:
            raise InputError(str(error)) from None
        except msgspec.DecodeError:
            raise InputError(
                f"{place}: {client.name} is no Kubernetes API; check the URL"
            ) from None


class _ListMetadata(msgspec.Struct):
    version: str = msgspec.field(name="resourceVersion")
    next_page: str = msgspec.field(name="continue", default="")


class _Page(msgspec.Struct):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class RefusedError(InputError):
    """The cluster has no such kind, or does not show it to this account."""


class Watched(Generic[T]):
    """All of one kind, by their ids."""

    def __init__(self, kind: type[T], path: str, selector: Mapping[str, str], place: str) -> None:
        self._decoder: msgspec.json.Decoder[T] = msgspec.json.Decoder(kind)
        self._path, self._selector, self._place = path, selector, place
        self._version: str | None = None
        self.by_id: dict[str, T] = {}

    async def refresh(self, client: HttpClient) -> None:
        if self._version is None or not await self._watch(client, self._version):
            await self.list_anew(client)

    async def list_anew(self, client: HttpClient) -> None:
        found: dict[str, T] = {}
        asked = {"limit": str(_PAGE)}
        while True:
            page = msgspec.json.decode(self._body(*await self._get(client, asked)), type=_Page)
            found |= {x.metadata.uid: x for x in map(self._decoder.decode, page.items or ())}
            if not page.metadata.next_page:
                self.by_id, self._version = found, page.metadata.version
                return
            asked["continue"] = page.metadata.next_page

    async def _watch(self, client: HttpClient, since: str) -> bool:
        """False if the changes are no longer kept, or are too many."""
        asked = {"watch": "1", "allowWatchBookmarks": "1", "timeoutSeconds": str(_WATCH_S)}
        try:
            status, body = await self._get(client, asked | {"resourceVersion": since})
        except TooMuchError:
            return False
        if status == HTTPStatus.GONE:
            return False
        for event in msgspec.json.Decoder(_Event).decode_lines(self._body(status, body)):
            if event.type == "ERROR":
                return False
            changed = self._decoder.decode(event.object)
            self._version = changed.metadata.resource_version
            if event.type == "DELETED":
                self.by_id.pop(changed.metadata.uid, None)
            elif event.type != "BOOKMARK":
                self.by_id[changed.metadata.uid] = changed
        return True

    async def _get(self, client: HttpClient, asked: Mapping[str, str]) -> tuple[int, bytes]:
        return await client.fetch(self._path, {**self._selector, **asked})

    def _body(self, status: int, body: bytes) -> bytes:
        if status == HTTPStatus.OK:
            return body
        cause = f"{self._place}: asked for {self._path}, the API answered {status}"
        if status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            raise RefusedError(f"{cause}; check the URL, and let its account list and watch that")
        raise InputError(cause + "; check the token" * (status == HTTPStatus.UNAUTHORIZED))
