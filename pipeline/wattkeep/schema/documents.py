"""YAML files checked against a schema, with every problem reported at its line."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from wattkeep.model.errors import InputError, quoted, unknown, unreadable
from wattkeep.model.validation import Schema

Location: TypeAlias = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""
Problem: TypeAlias = tuple[Location, str]

_MAX_PROBLEMS_SHOWN = 50
_MAX_VALUES = 5_000_000
# Aliases may make so many values, and so many more for each that is written out.
_ALIASED_VALUES, _ALIAS_FACTOR = 100_000, 50
_MAX_DEPTH = 32
# Messages quote the file, whose escape codes must not reach the terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_KIND_NAMES = {"hardware": "platform", "policies": "policy file"} | dict.fromkeys(
    ("grid", "snmp", "modbus", "redfish"), "profile"
)

S = TypeVar("S", bound=Schema)


@dataclass(frozen=True)
class Document:
    """Parsed YAML that remembers where each value stood.

    Scalars stay text until the schema gives them a type, so a rack called `007`, `no` or `1:30`
    keeps its name.
    """

    source: str
    data: Any
    lines: Mapping[Location, int]
    folder: Path | None = None
    """What relative paths in the document start from. None for a built-in."""

    def line(self, location: Location) -> int | None:
        """Of the value, or else of the nearest thing that holds it."""
        while location and location not in self.lines:
            location = location[:-1]
        return self.lines.get(location)

    def place(self, location: Location) -> str:
        line = self.line(location)
        return self.source if line is None else f"{self.source}:{line}"

    def refuse(self, problems: Iterable[Problem]) -> None:
        """Raise one InputError for all the problems, if there are any."""
        refuse_lines([f"{self.place(location)}: {cause}" for location, cause in problems])

    def section(self, key: str) -> "Document":
        """What stands under one top-level key, as a document of its own."""
        lines = {at[1:]: line for at, line in self.lines.items() if at[:1] == (key,)}
        return Document(self.source, self.data.get(key) or {}, lines, self.folder)

    def validate(self, schema: type[S]) -> S:
        try:
            return schema.model_validate(self.data, context=self.folder)
        except ValidationError as error:
            self.refuse((e["loc"], describe_error(schema, e)) for e in error.errors())
            raise


def refuse_lines(messages: Sequence[str]) -> None:
    """Raise one InputError for all the messages, if there are any."""
    shown = [_CONTROL.sub(lambda at: repr(at[0])[1:-1], m) for m in messages[:_MAX_PROBLEMS_SHOWN]]
    if len(messages) > len(shown):
        shown.append(f"and {len(messages) - len(shown)} more")
    if shown:
        raise InputError("\n".join(shown))


def builtin_names(kind: str) -> list[str]:
    """The built-in `sites`, `scenarios`, `hardware` or `grid` profiles."""
    entries = (resources.files("wattkeep_config") / kind).iterdir()
    return sorted(e.name.removesuffix(".yaml") for e in entries if e.name.endswith(".yaml"))


def find_document(kind: str, name_or_path: str | Path, folder: Path | None = None) -> Document:
    """Open a built-in by name, or a file by its path from `folder`."""
    names = builtin_names(kind)
    if name_or_path in names:
        entry = resources.files("wattkeep_config") / kind / f"{name_or_path}.yaml"
        return parse_document(entry.read_text(encoding="utf-8"), entry.name)
    path = Path(folder or "") / name_or_path
    is_name = not path.suffix and len(Path(name_or_path).parts) <= 1
    if name_or_path == "" or (is_name and not os.path.lexists(path)):
        what = _KIND_NAMES.get(kind, kind.removesuffix("s"))
        raise InputError(unknown(what, str(name_or_path), names))
    return read_document(path)


def read_document(path: Path) -> Document:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None
    except ValueError:
        raise InputError(f"{quoted(str(path))} cannot be the name of a file") from None
    encoding = "utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text; save it as UTF-8") from None
    return parse_document(text, str(path), path.parent)


def parse_document(text: str, source: str, folder: Path | None = None) -> Document:
    try:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = f"not valid YAML: {error.problem}{_yaml_remedy(text, line)}"
        raise InputError(f"{source}:{line}: {cause}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{source}:{line}: not valid YAML: {error.reason}") from None
    except RecursionError:
        raise InputError(f"{source}:1: nested more than {_MAX_DEPTH} levels deep") from None
    if root is None:
        raise InputError(f"{source}:1: the file is empty")
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{source}:{root.start_mark.line + 1}: expected lines of `key: value`")
    _refuse_too_large(root, source)
    lines: dict[Location, int] = {(): root.start_mark.line + 1}
    return Document(source, _plain(root, (), lines, source), lines, folder)


def _yaml_remedy(text: str, line: int) -> str:
    """For the slips that are hard to see. The parser often stumbles one line after them."""
    near = "\n".join(text.split("\n")[max(line - 2, 0) : line])
    if "\xa0" in near:
        return "; a no-break space stands here or on the line before, so retype the spaces"
    if re.search(r"\{.*hosts: *\[?[\w.-]+\[", near):
        return '; put quotes round a range of hosts, like "gpu[01-18]"'
    return ""


def _refuse_too_large(root: yaml.Node, source: str) -> None:
    """Aliases can make a small file endless or enormous, so it is measured before it is built."""
    measures: dict[int, tuple[int, int]] = {}

    def measure(node: yaml.Node, depth: int) -> tuple[int, int]:
        """Its values and its levels. What an alias repeats is walked only once."""
        if id(node) not in measures and depth <= _MAX_DEPTH:
            children = () if isinstance(node, yaml.ScalarNode) else node.value
            if isinstance(node, yaml.MappingNode):
                children = [value for _, value in children]
            found = [measure(child, depth + 1) for child in children]
            levels = max((levels + 1 for _, levels in found), default=0)
            measures[id(node)] = 1 + sum(values for values, _ in found), levels
        if depth > _MAX_DEPTH or depth + measures[id(node)][1] > _MAX_DEPTH:
            raise InputError(
                f"{source}:{node.start_mark.line + 1}: more than {_MAX_DEPTH} levels; check the "
                "aliases"
            )
        return measures[id(node)]

    values, _ = measure(root, 0)
    if values > (most := min(_MAX_VALUES, _ALIASED_VALUES + _ALIAS_FACTOR * len(measures))):
        raise InputError(
            f"{source}:1: more than {most:,} values, the most that a file of its size may hold; "
            "check the aliases"
        )


def _plain(node: yaml.Node, at: Location, lines: dict[Location, int], source: str) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode):
        lines.update({(*at, i): item.start_mark.line + 1 for i, item in enumerate(node.value)})
        return [_plain(item, (*at, i), lines, source) for i, item in enumerate(node.value)]
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"{source}:{line}: a key must be plain text")
        if key.tag.endswith(":merge"):
            for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(base, yaml.MappingNode):
                    raise InputError(f"{source}:{line}: `<<` takes an alias of a mapping")
                merged = _plain(base, (*at, "<<"), lines, source) | merged
        elif key.value in own:
            first = lines[*at, key.value]
            raise InputError(f'{source}:{line}: "{key.value}" is already set on line {first}')
        else:
            lines[*at, key.value] = line
            own[key.value] = _plain(value, (*at, key.value), lines, source)
    return merged | own


def describe_error(schema: type[Schema], error: ErrorDetails) -> str:
    """Put one of pydantic's findings in our words."""
    location = error["loc"]
    key = ".".join(step for step in location if isinstance(step, str))
    if error["type"] == "extra_forbidden":
        parent = key.removesuffix(str(location[-1]))
        return unknown("key", key, (parent + name for name in _keys_at(schema, location[:-1])))
    if error["type"] == "missing":
        return f'"{key}" is missing'
    if error["type"] == "value_error":
        cause = error["msg"].removeprefix("Value error, ")
    elif error["type"] in ("model_type", "dict_type"):
        cause = "expected `key: value` pairs"
    else:
        cause = error["msg"].replace("Input should", "should").replace("a valid tuple", "a list")
        if error["input"] is None:
            cause = f"it is empty, and {cause}"
        elif isinstance(error["input"], str | int | float):
            cause = f'"{str(error["input"])[:80]}" {cause}'
    return f"{key}: {cause}" if key else cause


def _keys_at(schema: type[Schema], location: Location) -> list[str]:
    for step in location:
        if isinstance(step, str) and step in schema.model_fields:
            schema = _schema_in(schema.model_fields[step].annotation) or schema
    return list(schema.model_fields)


def _schema_in(annotation: Any) -> type[Schema] | None:
    if not get_args(annotation) and isinstance(annotation, type):
        return annotation if issubclass(annotation, Schema) else None
    return next(filter(None, map(_schema_in, get_args(annotation))), None)
