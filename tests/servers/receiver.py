"""An HTTP server that records what is posted to it, and answers as a test tells it to."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers.programs import HOST


@dataclass(frozen=True)
class Post:
    path: str
    headers: Message
    body: bytes
    status: int

    @property
    def json(self):
        return json.loads(self.body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, headers, reply = self.server.answer(body)
        self.server.posts.append(Post(self.path, self.headers, body, status))
        self._reply(status, headers, reply)

    def do_GET(self):
        self._reply(*self.server.pages.get(self.path.partition("?")[0], (404, {}, b"")))

    def _reply(self, status, headers, reply):
        self.send_response(status)
        for name, value in {"content-length": len(reply), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        """Requests are in `posts`."""


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__((HOST, 0), _Handler)
        self.url = f"http://{HOST}:{self.server_port}"
        self.posts = []
        self.replies = []
        """(status, headers, body) for the next requests. After them, all succeed."""
        self.pages = {}
        """The same for a GET, by its path."""

    def answer(self, _body):
        return self.replies.pop(0) if self.replies else (204, {}, b"")


@contextmanager
def http_receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
