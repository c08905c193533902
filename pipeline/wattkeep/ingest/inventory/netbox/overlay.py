"""The file that adds what NetBox lacks. An import reads it, and never changes it.

It is a part of a site file. Its devices are laid over those of the same name, key by key, and the
others are added. `host_types` says what each of NetBox's device types holds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ConfigDict, Field, NonNegativeInt

from wattkeep.model.units import Watts
from wattkeep.model.validation import Name, Schema
from wattkeep.schema.documents import Document, builtin_names, read_document
from wattkeep.schema.platforms import load_platform
from wattkeep.schema.site.entries import UNKNOWN

_HEADING = """\
# What NetBox does not know. `wattkeep site import` reads this file each time, and never changes it.
# Give each panel its rating and its parent, and add the devices above, as in a site file:
# - {name: ups-a, level: ups, rating: 300kW}
# - {name: Panel A, parent: ups-a, rating: 250A, voltage: 415V, phases: 3}
"""


class HostType(Schema):
    gpus: NonNegativeInt = Field(le=10_000)
    platform: str | None = None
    load: Watts | None = None
    """Of one server, beside its GPUs. Unset, it is their part of a rack's."""


class _NamedEntry(Schema):
    model_config = ConfigDict(extra="allow")
    name: Name


class _OverlayFile(Schema):
    """The keys that the import itself reads. The rest is checked with the site."""

    model_config = ConfigDict(extra="allow")
    platform: str | None = None
    host_types: dict[Name, HostType] | None = None
    devices: tuple[_NamedEntry, ...] | None = None


@dataclass(frozen=True)
class Overlay:
    document: Document
    platform: str
    host_types: Mapping[str, HostType]

    def sizes(self, kind: HostType, hosts: int) -> dict[str, Any]:
        """The keys of a rack of so many such servers. Raises InputError for an unknown platform."""
        name = self.located(kind.platform or self.platform)
        platform = load_platform(name)
        usual_w = platform.rack_load * kind.gpus / platform.gpus_per_rack
        load_w = usual_w if kind.load is None else kind.load
        own = {"platform": name} if name != self.platform else {}
        return own | {"gpus": kind.gpus * hosts, "load": f"{load_w * hosts:.0f}W"}

    def located(self, platform: str) -> str:
        """A file's path is made whole, since the site file may be saved anywhere."""
        path = (self.document.folder or Path()) / platform
        is_file = platform not in builtin_names("hardware") and path.is_file()
        return str(path.resolve()) if is_file else platform


def read_overlay(path: Path, platform: str) -> Overlay:
    """An empty one if there is no such file. Its own platform comes first. Raises InputError."""
    document = read_document(path) if path.exists() else Document(str(path), {}, {}, path.parent)
    file = document.validate(_OverlayFile)
    overlay = Overlay(document, platform, file.host_types or {})
    return Overlay(document, overlay.located(file.platform or platform), overlay.host_types)


def first_overlay(
    boards: Sequence[Mapping[str, Any]], types: Mapping[str, HostType | None], platform: str | None
) -> str:
    """The text of one that changes nothing, with a line for each thing to fill in."""
    content: dict[str, Any] = {"platform": platform} if platform else {}
    content["host_types"] = {model: {"gpus": kind.gpus} for model, kind in types.items() if kind}
    content["devices"] = [{"name": each["name"]} for each in boards if each["rating"] == UNKNOWN]
    text = yaml.safe_dump(content, default_flow_style=None, sort_keys=False, allow_unicode=True)
    return _HEADING + text
