"""A BMC on a thread: the Redfish service of `bmc_service`, and the ways in which BMCs stall."""

import json
import select
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.servers.bmc_certificate import self_signed
from tests.servers.bmc_service import Service, error
from tests.servers.programs import HOST


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: object
    monotonic_s: float
    wall_s: float
    status: int | None = None
    """None until it is answered."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        body = json.loads(raw) if self.headers.get_content_type() == "application/json" else None
        now = time.monotonic(), time.time()
        request = Request(self.command, self.path, self.headers, body, *now)
        if (reply := self.server.serve(request, self.connection)) is None:
            self.close_connection = True
            return
        status, headers, body = reply
        if not isinstance(body, bytes):
            body = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        standard = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (standard | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PATCH = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        """Requests are in `requests`."""


def _is_abandoned(connection):
    """A client that waits for its reply sends nothing, so anything to read is its farewell."""
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))


class Bmc(Service, ThreadingHTTPServer):
    def __init__(self, gpus, min_w, max_w):
        Service.__init__(self, gpus, min_w, max_w)
        ThreadingHTTPServer.__init__(self, (HOST, 0), _Handler)
        self.url = f"http://{HOST}:{self.server_port}"
        self.ca_file = None
        self.requests = []
        self.hang = False
        """Requests wait for as long as this is set. Those that the client gave up are dropped."""
        self.status = None
        """If set, the answer to everything, with `retry_after_s` as its Retry-After."""
        self.retry_after_s = 1
        self.delay_s = 0.0
        """Before each request is carried out, which it is even if the client has given up."""
        self.lost_replies = []
        """Methods whose next request is carried out, and then cut off with no reply."""
        self.stopped = threading.Event()
        self._lock = threading.Lock()
        self._waiting = set()

    def serve(self, request, connection):
        with self._lock:
            if not all(map(_is_abandoned, self._waiting)):
                self.violations.append(f"concurrent {request.method} {request.path}")
            self._waiting.add(connection)
            self.requests.append(request)
        try:
            while self.hang:
                if self.stopped.wait(0.02) or _is_abandoned(connection):
                    return None
            if self.stopped.wait(self.delay_s):
                return None
            with self._lock:
                return self._reply(request)
        finally:
            with self._lock:
                self._waiting.remove(connection)

    def _reply(self, request):
        if status := self.status:
            reply = error(status, "ServiceInUnknownState", {"Retry-After": self.retry_after_s})
        else:
            reply = self.answer(request.method, request.path, request.headers, request.body)
        request.status = reply[0]
        if request.method in self.lost_replies:
            self.lost_replies.remove(request.method)
            return None
        return reply

    def handle_error(self, request, client_address):
        """Clients may hang up, or refuse the certificate."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


@contextmanager
def bmc_server(gpus=4, min_w=200, max_w=700, tls=False):
    """Tests should end by asserting that `violations` is empty."""
    with Bmc(gpus, min_w, max_w) as bmc, tempfile.TemporaryDirectory() as folder:
        if tls:
            context, bmc.ca_file = self_signed(Path(folder))
            bmc.socket = context.wrap_socket(bmc.socket, True, do_handshake_on_connect=False)
            bmc.url = bmc.url.replace("http", "https")
        threading.Thread(target=bmc.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield bmc
        finally:
            bmc.stopped.set()
            bmc.shutdown()
