"""A real InfluxDB 1.x. Debian's lacks `/api/v2/write`, so nginx maps that onto `/write`."""

import json
import urllib.parse
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass

from tests.outside import require
from tests.servers.programs import HOST, find_program, free_ports, running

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
        """InfluxQL's answer as a list of rows, with times in nanoseconds."""
        form = urllib.parse.urlencode({"q": statement, "db": self.bucket, "epoch": "ns"})
        with _DIRECT.open(f"{self.url}/query", form.encode(), timeout=30) as reply:
            (result,) = json.load(reply)["results"]
        assert "error" not in result, result
        return [
            dict(zip(series["columns"], values, strict=True))
            for series in result.get("series", ())
            for values in series.get("values", ())
        ]

    def answers(self):
        try:
            return _DIRECT.open(f"{self.url}/ping", timeout=5).status == 204
        except OSError:
            return False


@contextmanager
def influx_server(folder):
    influxd, nginx = find_program("influxd"), find_program("nginx")
    require(influxd and nginx, "needs InfluxDB 1.x and nginx: apt install influxdb nginx-light")
    ports = dict(zip(("front", "direct", "backup"), free_ports(3), strict=True))
    for name, template in (("influxd.conf", _INFLUXD), ("nginx.conf", _NGINX)):
        (folder / name).write_text(template.format(host=HOST, folder=folder, **ports))
    server = Influx(f"http://{HOST}:{ports['front']}")
    with (
        running([influxd, "-config", folder / "influxd.conf"], folder / "influxd.log") as database,
        running([nginx, "-e", "stderr", "-c", folder / "nginx.conf"], folder / "nginx.log"),
    ):
        database.wait_for(server.answers, "InfluxDB to answer through nginx")
        yield server
