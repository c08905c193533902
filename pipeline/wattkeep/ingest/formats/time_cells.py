"""Cells that hold times: dates in many spellings, Unix times, and seconds from a start."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NoReturn, cast

import numpy as np
import pandas as pd
from dateutil.parser import parse, parserinfo

from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.tables.power_cells import parse_number
from wattkeep.ingest.formats.unix_time import EARLIEST_MS, LATEST_MS, MS_PER_UNIT, unix_unit
from wattkeep.ingest.formats.zones import LocalTimes, find_zone, to_ms
from wattkeep.model.arrays import F64, I32, I64, Bools
from wattkeep.model.errors import InputError, unknown

_DAY_MS = 86_400_000
_NEAR_MS = 2 * 3_600_000
_SPREADSHEET_1970 = 25_569
_SPREADSHEET_DAYS = (36_526, 73_050)

_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")
_ISO = re.compile(r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?(Z|[-+]\d\d:?\d\d)?")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)[T_ -]?(\d\d)(\d\d)(\d\d)(\.\d+)?(Z|[-+]\d+)?")
_CLOCK = re.compile(
    r"(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([AP])\.?M\b\.?)?\s*"
    r"(?:(?:UTC|GMT)?([-+]\d\d?)(?::?(\d\d))?(?: [A-Z]{3,5})?|([A-Z]{1,5})\b)?"
)
_DATE = re.compile(r"(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)")
_UNIX_LINE = re.compile(r"1\d{9}(?:\.\d+|\d{3})?")
_TIME_LINE = re.compile(r"[^:]{0,30}\d:\d\d:\d\d.{0,30}")


def looks_like_date(cell: str) -> bool:
    text = cell.upper()
    if len(text) > 64:
        return False
    if clock := _CLOCK.search(text):
        date = _without(text, clock)
        return not date or bool(_DATE.fullmatch(date) or _named_month(date))
    return bool(_DATE.fullmatch(text) or _COMPACT.fullmatch(text))


def is_time_line(line: str) -> bool:
    """Whether a line holds only a time, as `date` prints one between a tool's reports."""
    if _UNIX_LINE.fullmatch(line):
        return True
    return bool(_TIME_LINE.fullmatch(line)) and looks_like_date(line)


class TimeCells:
    """Reads one column. Its first cells settle what kind of time it holds."""

    def __init__(self, source: str, unit: str | None, options: ReadOptions) -> None:
        if options.date_order not in (None, "dmy", "mdy"):
            cause = unknown("order", options.date_order or "", ("dmy", "mdy"))
            raise InputError(f"--date-order: {cause}")
        self.assumed: dict[str, str] = {}
        self._source, self._unit = source, unit
        self._tz, self._order = options.tz, options.date_order
        self._clock = LocalTimes(find_zone(options.tz))
        self._parse: Callable[[list[str]], tuple[F64, Bools]] | None = None
        self._spreadsheet = self._dateless = False
        self._latest_ms: dict[str | None, float] = {}
        """Where times have no date: each device's latest, and under None that of the last row."""
        self._line_of: Callable[[int], int] = int

    @property
    def notes(self) -> tuple[str, ...]:
        if self._clock.met_repeated_hour:
            return (f"Times in the hour that {self._tz} repeats were placed by their row order.",)
        return ()

    def read(
        self, texts: list[str], codes: I32, line: I64, device: I32, names: Sequence[str]
    ) -> F64:
        """Unix milliseconds for each row, whose cell is `texts[codes[row]]`. NaN if unreadable."""
        self._line_of = lambda i: int(line[np.argmax(codes == i)])
        self._parse = self._parse or self._choose(texts)
        if self._parse is None:
            return np.full(len(codes), np.nan)
        distinct_ms, local = self._parse(texts)
        distinct_ms[(distinct_ms < EARLIEST_MS) | (distinct_ms > LATEST_MS)] = np.nan
        time_ms: F64 = distinct_ms[codes]
        if self._dateless:
            self._pass_midnight(time_ms, line, device, names)
        elif (local := local & np.isfinite(distinct_ms)).any():
            self.assumed["zone"] = self._tz or "UTC (the times name none; see --tz)"
            rows = local[codes]
            time_ms[rows] = self._clock.to_utc(time_ms[rows], device[rows], names)
        return time_ms

    def in_iso(self, lines: Mapping[str, int]) -> dict[str, str]:
        """The dates among these cells, each given with its line, respelt in ISO 8601."""
        texts = list(lines)
        self._line_of = lambda i: lines[texts[i]]
        spelt = ("".join(self._respell(texts, i)) for i in range(len(texts)))
        return {text: iso for text, iso in zip(texts, spelt, strict=True) if iso}

    def _choose(self, texts: list[str]) -> Callable[[list[str]], tuple[F64, Bools]] | None:
        sample = texts[:: len(texts) // 500 + 1]
        dates = [text for text in sample if looks_like_date(text)]
        numbers = np.unique(_numbers(texts)) if len(dates) < len(sample) else np.empty(0)
        numbers = numbers[np.isfinite(numbers)]
        if dates and len(dates) / len(sample) >= len(numbers) / len(texts):
            self._dateless = all(_CLOCK.fullmatch(text.upper()) for text in dates)
            if self._dateless:
                self.assumed = {"time": "time of day, on 1970-01-01", "zone": "none"}
            else:
                self.assumed = {"time": "dates", "zone": "as written"}
            return self._read_dates
        if not len(numbers):
            return None
        self._choose_unit(numbers)
        return self._read_numbers

    def _choose_unit(self, numbers: F64) -> None:
        typical = numbers[len(numbers) // 2]
        in_days = _SPREADSHEET_DAYS[0] <= typical <= _SPREADSHEET_DAYS[1] and len(numbers) > 1
        if in_days and self._unit is None and np.median(np.diff(numbers)) < 0.005:
            self._spreadsheet, self._unit = True, "d"
            self.assumed = {"time": "spreadsheet days"}
            return
        self._unit = self._unit or unix_unit(typical)
        if float(typical) * MS_PER_UNIT[self._unit] >= 1e11:
            self.assumed = {"time": f"Unix time in {self._unit}", "zone": "UTC"}
        else:
            self.assumed = {"time": f"relative, in {self._unit} from 1970-01-01", "zone": "none"}

    def _read_numbers(self, texts: list[str]) -> tuple[F64, Bools]:
        numbers = _numbers(texts) - (_SPREADSHEET_1970 if self._spreadsheet else 0)
        with np.errstate(over="ignore"):
            time_ms = np.rint(numbers * MS_PER_UNIT[self._unit or "s"])
        return time_ms, np.full(len(texts), self._spreadsheet)

    def _read_dates(self, texts: list[str]) -> tuple[F64, Bools]:
        spelt, local = list(texts), np.ones(len(texts), np.bool_)
        for i, text in enumerate(texts):
            if match := _ISO.fullmatch(text):
                local[i] = match[1] is None
            else:
                spelt[i], zone = self._respell(texts, i)
                spelt[i] += zone
                local[i] = not zone
        time_ms = np.empty(len(texts))
        # Apart, because pandas 2 gives a time with no offset that of the time before it.
        for rows in (local, ~local):
            cells = np.array(spelt, object)[rows]
            moments = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
            time_ms[rows] = to_ms(moments)
        return time_ms, local

    def _respell(self, texts: list[str], i: int) -> tuple[str, str]:
        """A cell in ISO 8601, and its offset if it has one. Both are empty if it is no time."""
        text = texts[i].upper()
        if not looks_like_date(text):
            return "", ""
        if compact := _COMPACT.fullmatch(text):
            return "{}-{}-{}T{}:{}:{}{}".format(*compact.groups("")), compact[8] or ""
        clock = _CLOCK.search(text)
        date = _without(text, clock) if clock else text
        if bool(date) == self._dateless:
            return "", ""
        day = "{:04}-{:02}-{:02}".format(*(self._date(date, texts, i) if date else (1970, 1, 1)))
        if clock is None:
            return day, ""
        hour, minute, second, fraction, half, east_h, east_min, zone = clock.groups("")
        hours = int(hour) % 12 + 12 * (half == "P") if half else int(hour)
        spelt = f"{day}T{hours:02}:{minute}:{second or '00'}.{fraction[:6] or 0}"
        if east_h:
            return spelt, f"{east_h[0]}{east_h[1:]:0>2}:{east_min or '00'}"
        if zone in ("Z", "UTC", "GMT"):
            return spelt, "Z"
        if zone and self._tz is None:
            self._refuse(i, f'"{zone}" does not fix a zone; pass one, like --tz Europe/Paris')
        return spelt, ""

    def _date(self, date: str, texts: list[str], i: int) -> tuple[int, int, int]:
        match = _DATE.fullmatch(date)
        if match is None:
            return _named_month(date) or (0, 0, 0)
        first, second, third = int(match[1]), int(match[3]), int(match[4])
        if len(match[1]) == 4:
            return first, second, third
        self._order = self._order or _date_order(texts)
        if self._order is None and first != second:
            cause = f'"{texts[i]}" could have the day or the month first'
            self._refuse(i, f"{cause}; pass --date-order dmy or --date-order mdy")
        if self._order:
            self.assumed["date_order"] = self._order
        year = third + 2000 if third < 100 else third
        return (year, first, second) if self._order == "mdy" else (year, second, first)

    def _pass_midnight(self, time_ms: F64, line: I64, device: I32, names: Sequence[str]) -> None:
        """Add a day to times of day, in place, for each midnight that their device has passed."""
        rows = np.flatnonzero(np.isfinite(time_ms))
        by_device = pd.Series(rows).groupby(device[rows], sort=False)
        for own, at in ((names[cast(int, key)], each.to_numpy()) for key, each in by_device):
            # A new device goes on from the row above it if that is near, and else from day one.
            above_ms = (
                time_ms[rows[rows.searchsorted(at[0]) - 1]]
                if at[0] > rows[0]
                else self._latest_ms.get(None)
            )
            before_ms = self._latest_ms.get(own, time_ms[at[0]])
            if own not in self._latest_ms and above_ms and _is_near(time_ms[at[0]] - above_ms):
                before_ms = above_ms
            steps_ms = np.diff(time_ms[at], prepend=before_ms)
            days = -np.rint(steps_ms / _DAY_MS)
            if len(far := at[(abs(steps_ms) > _DAY_MS / 2) & ~_is_near(steps_ms)]):
                raise InputError(
                    f"{self._source}:{line[far[0]]}: the times have no date, and leap by hours "
                    "here, perhaps past midnight; add the date"
                )
            time_ms[at] += days.cumsum() * _DAY_MS
            self._latest_ms[own] = time_ms[at[-1]]
        if len(rows):
            self._latest_ms[None] = time_ms[rows[-1]]

    def _refuse(self, i: int, message: str) -> NoReturn:
        raise InputError(f"{self._source}:{self._line_of(i)}: {message}")


def _is_near(step_ms: F64) -> Bools:
    """Whether a step between two times of day is short, once whole days are taken off."""
    return np.asarray(abs(step_ms - np.rint(step_ms / _DAY_MS) * _DAY_MS) <= _NEAR_MS)


def _numbers(texts: list[str]) -> F64:
    numbers = np.array(pd.to_numeric(np.array(texts, object), errors="coerce"), np.float64)
    for i in np.flatnonzero(np.isnan(numbers)).tolist():
        if _NUMBER.fullmatch(texts[i]):
            with_comma = parse_number(texts[i], ",")
            numbers[i] = parse_number(texts[i], ".") if np.isnan(with_comma) else with_comma
    return numbers


def _without(text: str, clock: re.Match[str]) -> str:
    return f"{text[: clock.start()].rstrip('T')} {text[clock.end() :]}".strip(" ,_-@")


@lru_cache(maxsize=4096)
def _named_month(date: str) -> tuple[int, int, int] | None:
    """The year, month and day of `25-DEC-2026`, `FRI DEC 25 2026` and the like."""
    # Three letters name a month in many languages, and any other word may be a weekday.
    words, numbers = [word[:3] for word in re.findall(r"[A-Z]+", date)], re.findall(r"\d+", date)
    months = list(filter(parserinfo().month, words))
    if len(months) == 1 and len(numbers) == 2 and len(words) <= 3:
        with suppress(ValueError, OverflowError):
            return parse(" ".join([numbers[0], *months, numbers[1]])).timetuple()[:3]
    return None


def _date_order(texts: list[str]) -> str | None:
    for text in texts:
        if (match := _DATE.search(text)) and len(match[1]) < 4:
            if int(match[1]) > 12 or match[2] == ".":
                return "dmy"
            if int(match[3]) > 12:
                return "mdy"
    return None
