"""A real InfluxDB 1.x. Debian's lacks `/api/v2/write`, so nginx maps that onto `/write`."""

import json
import signal
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from tests.servers.programs import HOST, find_program, free_ports, running
from tests.support.outside import require

_INFLUXD = """\
reporting-disabled = true
reporting-enabled = false
bind-address = "{host}:{backup}"
[meta]
dir = "{folder}/meta"
[data]
dir = "{folder}/data"
wal-dir = "{folder}/wal"
[monitor]
store-enabled = false
[http]
bind-address = "{host}:{direct}"
log-enabled = false
"""
_NGINX = """\
daemon off;
master_process off;
pid {folder}/nginx.pid;
events {{}}
http {{
  access_log off;
  client_max_body_size 16m;
  client_body_temp_path {folder}/body;
  proxy_temp_path {folder}/proxy;
  fastcgi_temp_path {folder}/fastcgi;
  uwsgi_temp_path {folder}/uwsgi;
  scgi_temp_path {folder}/scgi;
  map $arg_precision $precision {{ ns n; default $arg_precision; }}
  server {{
    listen {host}:{front};
    location = /api/v2/write {{
      proxy_pass http://{host}:{direct}/write?db=$arg_bucket&precision=$precision;
    }}
    location / {{ proxy_pass http://{host}:{direct}; }}
  }}
}}
"""
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Influx:
    url: str
    bucket: str = ""

    def query(self, statement):
        """InfluxQL's answer as a list of rows, with their tags, and times in nanoseconds."""
        form = urllib.parse.urlencode({"q": statement, "db": self.bucket, "epoch": "ns"})
        with _DIRECT.open(f"{self.url}/query", form.encode(), timeout=30) as reply:
            (result,) = json.load(reply)["results"]
        assert "error" not in result, result
        return [
            series.get("tags", {}) | dict(zip(series["columns"], values, strict=True))
            for series in result.get("series", ())
            for values in series.get("values", ())
        ]

    def answers(self):
        try:
            return _DIRECT.open(f"{self.url}/ping", timeout=5).status == 204
        except OSError:
            return False


class InfluxNode:
    """A server of one's own, to kill, pause and start again. Its nginx stays up throughout.

    nginx answers 502 while the server is dead, and nothing while it is paused.
    """

    def __init__(self, folder):
        self._influxd, self._nginx = find_program("influxd"), find_program("nginx")
        remedy = "needs InfluxDB 1.x and nginx: apt install influxdb nginx-light"
        require(self._influxd and self._nginx, remedy)
        ports = dict(zip(("front", "direct", "backup"), free_ports(3), strict=True))
        for name, template in (("influxd.conf", _INFLUXD), ("nginx.conf", _NGINX)):
            (folder / name).write_text(template.format(host=HOST, folder=folder, **ports))
        self.server = Influx(f"http://{HOST}:{ports['front']}")
        self._folder = folder
        self._programs = ExitStack()
        self._database = None

    def __enter__(self):
        try:
            self._run([self._nginx, "-e", "stderr", "-c", self._folder / "nginx.conf"], "nginx")
            self.start()
        except BaseException:
            self._programs.close()
            raise
        return self

    def __exit__(self, *_):
        self._programs.close()

    def start(self):
        """On the same ports and data each time. Returns once the server answers."""
        command = [self._influxd, "-config", self._folder / "influxd.conf"]
        self._database = self._run(command, "influxd")
        self._database.wait_for(self.server.answers, "InfluxDB to answer through nginx")

    def kill(self):
        self._database.process.kill()
        self._database.process.wait()

    def pause(self):
        self._database.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._database.process.send_signal(signal.SIGCONT)

    def database(self, name):
        """Creates it, and gives the server with that as its bucket."""
        self.server.query(f'CREATE DATABASE "{name}"')
        return replace(self.server, bucket=name)

    def _run(self, command, name):
        return self._programs.enter_context(running(command, self._folder / f"{name}.log"))


@contextmanager
def influx_server(folder):
    with InfluxNode(folder) as node:
        yield node.server
