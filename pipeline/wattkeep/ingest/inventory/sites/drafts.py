"""The devices that a sheet's rows tell of, before anyone has checked that they make a site."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from wattkeep.ingest.inventory.cells import whole_number, yes_or_no
from wattkeep.ingest.inventory.sites.ratings import Cell, Ratings
from wattkeep.schema.host_ranges import count_hosts

Value = str | int | bool


@dataclass
class Draft:
    """A device or a building, under the keys of a site file."""

    line: int
    values: dict[str, Value] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    unread: set[str] = field(default_factory=set)
    """Keys whose cells made no sense."""

    def set(self, key: str, value: Value, line: int) -> None:
        self.values[key], self.lines[key] = value, line


@dataclass
class Drafting:
    """What one sheet has given so far."""

    ratings: Ratings
    drafts: list[Draft] = field(default_factory=list)
    problems: list[tuple[int, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, line: int, name: str, level: str | None) -> Draft:
        draft = Draft(line, {"name": name, "level": level} if level else {"name": name})
        self.drafts.append(draft)
        return draft

    def fill(self, draft: Draft, facts: Mapping[str, Cell], line: int) -> None:
        """Take what one row says of a device. Rows that speak of the same one must agree."""
        readers: dict[str, Callable[[], Value | None]] = {
            "rating": lambda: _kilowatts(self.ratings.rating_w(facts)),
            "load": lambda: _kilowatts(self.ratings.power_w(facts["load"], facts)),
            "platform": lambda: facts["platform"].text,
            "gpus": lambda: _read(facts["gpus"], whole_number),
            "psus": lambda: _read(facts["psus"], whole_number),
            "meter": lambda: _read(facts["meter"], yes_or_no),
            "hosts": lambda: _read(facts["hosts"], _host_list),
        }
        for key, read in readers.items():
            try:
                value = read() if key in facts or key == "rating" else None
            except ValueError as error:
                self.problems.append((line, str(error)))
                draft.unread.add(key)
                continue
            # People fill the GPU columns of a board with zeros.
            if value is not None and (value != 0 or key == "meter" or _is_rack(draft)):
                self.agree(draft, key, value, line)

    def agree(self, draft: Draft, key: str, value: Value, line: int) -> None:
        if key not in draft.values:
            draft.set(key, value, line)
        elif draft.values[key] != value:
            cause = (
                f'"{draft.values["name"]}" has the {key} "{value}" here, but "{draft.values[key]}" '
                f"on line {draft.lines[key]}; make them agree, or give each device its own name"
            )
            self.problems.append((line, cause))


def _is_rack(draft: Draft) -> bool:
    return draft.values.get("level") == "rack"


def _kilowatts(power_w: float | None) -> str | None:
    return None if power_w is None else f"{round(power_w) / 1000:.12g}kW"


def _read(cell: Cell, parse: Callable[[str], Value]) -> Value:
    try:
        return parse(cell.text)
    except ValueError as error:
        raise ValueError(f"{cell.column.title}: {error}") from None


def _host_list(text: str) -> str:
    if text.isdigit():
        raise ValueError(f'"{text}" is a count; name the hosts, like gpu[001-018]')
    count_hosts(text)
    return text
