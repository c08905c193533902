"""Parquet files and Excel workbooks, as the CSV that the readers of tables take."""

import csv
import io
import warnings
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, BinaryIO

from wattkeep.ingest.formats.text import NotATraceError
from wattkeep.model.errors import InputError, install_hint

PARQUET_MARK = b"PAR1"
ZIP_MARK = b"PK\x03\x04"
MAX_WORKBOOK_BYTES = 1 << 30
"""Unpacked. A full sheet of ten columns has about half of that."""
_ROWS_AT_ONCE = 65_536


def parquet_as_csv(
    source: str, file: BinaryIO, on_share: Callable[[float], None]
) -> Generator[bytes, None, None]:
    """Nested and binary columns are left out. Raises InputError."""
    try:
        import pyarrow as pa
        import pyarrow.csv
        import pyarrow.parquet
    except ImportError:
        raise InputError(f"{source}: this is a Parquet file; {install_hint('parquet')}") from None

    def plain(column: Any) -> Any:
        if pa.types.is_dictionary(column.type):
            return column.dictionary_decode()
        if pa.types.is_duration(column.type):
            return column.cast(pa.duration("ms"), safe=False).cast(pa.int64())
        if pa.types.is_timestamp(column.type):
            return column.cast(pa.timestamp("ms", column.type.tz and "UTC"), safe=False)
        return column

    try:
        table, done = pyarrow.parquet.ParquetFile(file), 0
        fields = [
            x
            for x in table.schema_arrow
            if not (pa.types.is_nested(x.type) or pa.types.is_binary(x.type))
        ]
        titles = [x.name + " [ms]" * pa.types.is_duration(x.type) for x in fields]
        for batch in table.iter_batches(_ROWS_AT_ONCE, columns=[x.name for x in fields]):
            out, rows = io.BytesIO(), pa.record_batch(list(map(plain, batch.columns)), titles)
            pyarrow.csv.write_csv(rows, out, pyarrow.csv.WriteOptions(include_header=not done))
            done += len(batch)
            on_share(done / max(1, table.metadata.num_rows))
            yield out.getvalue()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"{source}: the Parquet file is damaged ({str(error)[:80]!r}); copy it again"
        ) from None


def sheet_names(source: str, file: BinaryIO) -> list[str]:
    """Those of a workbook's sheets that have any cell. Raises InputError."""
    with _workbook(source, file) as book:
        return [
            sheet.title for sheet in book.worksheets if any(map(any, islice(_rows(sheet), 1000)))
        ]


def sheet_as_csv(source: str, file: BinaryIO, name: str | None) -> Generator[bytes, None, None]:
    """The named sheet, or else the first. A formula gives its last value. Raises InputError."""
    with _workbook(source, file) as book:
        rows = _rows(book[name] if name else book.worksheets[0])
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            csv.writer(out := io.StringIO(), lineterminator="\n").writerows(some)
            yield out.getvalue().encode(errors="replace")


def _rows(sheet: Any) -> Iterator[tuple[object, ...]]:
    # Many programs write a wrong size, and the rest of the sheet would be lost.
    sheet.reset_dimensions()
    width = 0
    for row in sheet.iter_rows(values_only=True):
        width = max(width, len(row))
        yield (*row, *[None] * (width - len(row)))


@contextmanager
def _workbook(source: str, file: BinaryIO) -> Iterator[Any]:
    import openpyxl

    try:
        members = zipfile.ZipFile(file).infolist()
        if not any(member.filename.startswith("xl/") for member in members):
            raise NotATraceError(f"{source}:1: this is a zip archive; unpack it, or save it as CSV")
        if sum(member.file_size for member in members) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{source}: the workbook holds more than 1 GB; save it as CSV")
        # It warns of styles and extensions that it does not know.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            yield book
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        LookupError,
        OSError,
        SyntaxError,
        TypeError,
        ValueError,
        EOFError,
    ):
        raise NotATraceError(
            f"{source}:1: this is a damaged zip archive or spreadsheet; copy it, or save it as CSV"
        ) from None
