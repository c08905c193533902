"""A stand-in for NetBox that gives a real one's saved replies, a few objects a page."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.servers.programs import HOST
from tests.support.outside import DATA, require

REPLIES = DATA.parent / "examples" / "netbox"
TOKEN, OLD_TOKEN = "nbt_key.open-sesame", "0123456789abcdef"
PAGE = 7


def saved_objects():
    require(REPLIES.is_dir(), f"put NetBox's saved replies in {REPLIES}")
    objects = {}
    for file in sorted(REPLIES.glob("*.json")):
        objects.setdefault(file.name.split(".")[0], []).extend(
            json.loads(file.read_text())["results"]
        )
    return objects


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query, kind = dict(parse_qsl(url.query)), url.path.removeprefix("/api/dcim/").strip("/")
        if self.headers["Authorization"] not in (f"Bearer {TOKEN}", f"Token {OLD_TOKEN}"):
            return self._reply(403, {"detail": "Invalid token"})
        if kind not in self.server.objects:
            return self._reply(404, {"detail": "Not found."})
        if query.get("site", "example-hall") != "example-hall":
            return self._reply(400, {"site": ["Select a valid choice."]})
        objects, first = self.server.objects[kind], int(query.get("offset", 0))
        # Like a NetBox behind a proxy, it names a host that its clients do not use.
        following = f"http://{HOST}:9{url.path}?limit={PAGE}&offset={first + PAGE}"
        page = {"next": following if objects[first + PAGE :] else None}
        return self._reply(200, page | {"results": objects[first : first + PAGE]})

    def _reply(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Tests look at the replies alone."""


@contextmanager
def netbox_with(objects):
    """Gives its URL. It serves the objects as they are when each request comes."""
    with ThreadingHTTPServer((HOST, 0), _Handler) as server:
        server.objects = objects
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()
