"""The provisioned dashboards, and their queries as Grafana would send them."""

import json
import re
from dataclasses import dataclass, field

from tests.docker.services import DOCKER
from tests.servers.influx import Influx

DASHBOARDS = {
    path.stem: json.loads(path.read_text())
    for path in sorted((DOCKER / "grafana" / "dashboards").glob("*.json"))
}
PANELS = {
    f"{name}/{panel['title']}": panel
    for name, dashboard in DASHBOARDS.items()
    for panel in dashboard["panels"]
}
assert len(PANELS) == sum(len(each["panels"]) for each in DASHBOARDS.values()), "a title repeats"


@dataclass(frozen=True)
class View:
    """A time range, and what is chosen in each variable."""

    influx: Influx
    from_s: int
    to_s: int
    variables: dict = field(default_factory=dict)

    def query(self, text):
        macros = {
            "$timeFilter": f"time >= {self.from_s * 1000}ms and time <= {self.to_s * 1000}ms",
            "$__interval": "2s",
            "${__to}": self.to_s * 1000,
            "${__from:date:seconds}": self.from_s,
            "${__to:date:seconds}": self.to_s,
        }
        for name, value in self.variables.items():
            macros[f"${{{name}:raw}}"] = value
            macros[f"${{{name}:regex}}"] = re.sub(r"[][\\^$*+?.()|{}/]", r"\\\g<0>", value)
        return self.influx.query(re.sub(r"\$\w+|\$\{.*?\}", lambda m: str(macros[m[0]]), text))

    def rows(self, panel, target=0):
        return self.query(PANELS[panel]["targets"][target]["query"])


def columns_used(panel):
    """Those that the panel names anywhere outside its queries."""
    names = {override["matcher"]["options"] for override in panel["fieldConfig"]["overrides"]}
    names |= {order["displayName"] for order in panel["options"].get("sortBy", ())}
    if reduced := panel["options"].get("reduceOptions"):
        names.add(reduced["fields"].strip("/^$"))
    for transformation in panel.get("transformations", ()):
        names.update(transformation["options"].get("fields", ()))
    for target in panel["targets"]:
        names.update(re.findall(r"\$tag_(\w+)", target.get("alias", "")))
    return {"time" if name == "Time" else name for name in names}


def columns_filled(rows):
    return {name for row in rows for name, value in row.items() if value not in (None, "")}
