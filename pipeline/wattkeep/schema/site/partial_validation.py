"""What can still be checked in a site file that does not fit its schema.

Each bad value is taken out, or replaced if it is required, so that the wiring is checked in the
same run. A finding that may only follow from such a gap is held back.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from wattkeep.schema.documents import Document, Location, Problem, describe_error
from wattkeep.schema.site.entries import SiteFile

_STAND_INS: dict[str, dict[str, Any]] = {
    "devices": {"level": "rack"},
    "buildings": {},
    "jobs": {"racks": ["?"]},
}
"""For each list, what an entry needs beside its name."""
_FEEDS = {"parent", "second_feed", "feeds"}
_SUPPLY = {"rating", "voltage", "phases", "power_factor"}
_RACK_SIZES = {"platform", "gpus", "psus", "load", "meter"}


@dataclass(frozen=True)
class Salvage:
    file: SiteFile
    problems: Sequence[Problem]
    gaps: Mapping[Location, set[str]]
    """The keys that were bad, in the file itself and in each entry of its lists."""
    levelless: Collection[str]
    """Devices of no known level."""

    def can_judge(self, location: Location) -> bool:
        if not self.gaps:
            return True
        if location[0] in self.gaps.get((), ()):
            return False
        gaps, key = self.gaps.get(location[:2], set()), location[2] if location[2:] else "name"
        if key in gaps or "level" in gaps:
            return False
        if location[0] == "buildings":
            return not any(each & {"parent", "level"} for each in self.gaps.values())
        if location[0] != "devices" or len(location) < 3:
            return True
        entry = self.file.devices[int(location[1])]
        if key in _FEEDS and "feeds" in gaps:
            return False
        if key in _FEEDS and getattr(entry, key) is not None:
            return getattr(entry, key) not in self.levelless
        if gaps & _SUPPLY and key in _SUPPLY:
            return False
        misspelt = not gaps <= type(entry).model_fields.keys()
        return not misspelt and not (key in {*_RACK_SIZES, "hosts"} and gaps & _RACK_SIZES)


def salvage(document: Document, unread: Collection[Location]) -> Salvage:
    """Raises InputError if too little is left to go on with."""
    try:
        file, errors = SiteFile.model_validate(document.data), []
    except ValidationError as error:
        file, errors = None, error.errors()
    problems = [(e["loc"], describe_error(SiteFile, e)) for e in errors if e["loc"] not in unread]
    gaps: dict[Location, set[str]] = defaultdict(set)
    for location in (*unread, *(error["loc"] for error in errors)):
        if location[1:] and location[0] in _STAND_INS:
            gaps[location[:2]].update(map(str, location[2:3] or ("name", "level", "racks")))
        elif location:
            gaps[()].add(str(location[0]))
    if file is None:
        # Another version may mean anything, and without the others there is no wiring to check.
        hopeless = gaps.get((), set()) & {"version", "counts", "buildings", "devices"}
        try:
            file = None if hopeless else SiteFile.model_validate(_patched(document.data, gaps))
        except ValidationError:
            file = None
    if file is None:
        document.refuse(problems)
    assert file is not None
    levelless = {
        d.name for i, d in enumerate(file.devices) if "level" in gaps.get(("devices", i), ())
    }
    return Salvage(file, problems, dict(gaps), levelless)


def _patched(data: dict[str, Any], gaps: Mapping[Location, set[str]]) -> dict[str, Any]:
    data = deepcopy(data)
    for location, keys in gaps.items():
        if location:
            kind, i = str(location[0]), int(location[1])
            required = _STAND_INS[kind]
            entry = data[kind][i] if isinstance(data[kind][i], dict) else {}
            data[kind][i] = {"name": f"(unnamed {i + 1})"} | required | _without(entry, keys)
    return {"name": "?", "platform": "?"} | _without(data, gaps.get((), set()))


def _without(entry: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in keys}
