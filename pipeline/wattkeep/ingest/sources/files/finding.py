"""Finding and opening the files that a user names."""

import gzip
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from wattkeep.ingest.formats.binary_tables import (
    PARQUET_MARK,
    ZIP_MARK,
    parquet_as_csv,
    sheet_as_csv,
    sheet_names,
)
from wattkeep.ingest.formats.text import Text
from wattkeep.model.errors import InputError, unreadable

GZIP_MARK = b"\x1f\x8b"


@dataclass(frozen=True)
class TraceFile:
    path: Path
    source: str
    """How messages name it."""
    label: str
    """Its name without the extension, and with its folder where names would clash."""
    size: int
    named: bool
    """The user named this file, and not just its folder."""
    sheet: str | None = None
    """Of a workbook. Each of its sheets is a file of its own."""


def find_files(paths: Iterable[Path]) -> list[TraceFile]:
    """Each file once. Folders are searched to any depth, without their hidden entries."""
    found: dict[Path, tuple[Path, int, bool]] = {}
    for path in paths:
        try:
            named = not path.is_dir()
            files = [path] if named else sorted(_walk(path))
            for file in files:
                found.setdefault(file.resolve(), (file, file.stat().st_size, named))
        except OSError as error:
            raise unreadable(error.filename or path, error) from None
        if not files:
            raise InputError(f"{path}: the folder holds no files; name a trace, or its folder")
    folders = defaultdict(set)
    for file, _, _ in found.values():
        folders[_stem(file)].add(file.absolute().parent)
    return [
        sheet
        for file, size, named in found.values()
        for sheet in by_sheet(
            TraceFile(file, str(file), _label(file, folders[_stem(file)]), size, named)
        )
    ]


def by_sheet(file: TraceFile) -> list[TraceFile]:
    """The sheets of a workbook, or else the file itself."""
    names: list[str] = []
    # The reader says what is wrong with a file. A named pipe cannot be read twice.
    if file.path.is_file():
        with suppress(InputError, OSError), file.path.open("rb") as raw:
            names = sheet_names(file.source, raw) if raw.read(4) == ZIP_MARK else []
    if len(names) < 2:
        return [replace(file, sheet=next(iter(names), None))]
    size = file.size // len(names)
    return [
        TraceFile(file.path, f"{file.source}[{name}]", f"{file.label}/{name}", size, False, name)
        for name in names
    ]


@contextmanager
def open_text(file: TraceFile, on_read: Callable[[int], None]) -> Iterator[Text]:
    """Open a file of any kind as text. `on_read` is told how far into the file reading has come."""
    try:
        raw = file.path.open("rb")
    except OSError as error:
        raise unreadable(file.path, error) from None
    with raw:
        if raw.seekable() and (mark := raw.peek(4)[:4]) in (PARQUET_MARK, ZIP_MARK):
            parts = sheet_as_csv(file.source, raw, file.sheet)
            if mark == PARQUET_MARK:
                parts = parquet_as_csv(file.source, raw, lambda x: on_read(int(x * file.size)))
            with closing(parts):
                yield Text(file.source, file.label, lambda _: next(parts, b""))
            return
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MARK) else raw

        def read(size: int) -> bytes:
            try:
                data = stream.read(size)
            except (EOFError, zlib.error, gzip.BadGzipFile):
                raise InputError(
                    f"{file.source}: the gzip data is damaged or cut short; "
                    "copy it again, or save what is left with zcat"
                ) from None
            except OSError as error:
                raise unreadable(file.path, error) from None
            if raw.seekable():
                on_read(raw.tell())
            return data

        yield Text(file.source, file.label, read)


def _walk(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if entry.name.startswith("."):
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not entry.is_symlink():
            yield from _walk(entry)


def _stem(file: Path) -> str:
    name = Path(file.name.removesuffix(".gz") or file.name)
    # The last part of 10.0.0.7 or node.12 is no extension.
    return name.name if name.suffix[1:].isdigit() else name.stem


def _label(file: Path, folders: set[Path]) -> str:
    folder = file.absolute().parent.relative_to(os.path.commonpath(list(folders)))
    return (folder / _stem(file)).as_posix()
