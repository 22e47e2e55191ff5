"""How a column spells its numbers or dates, from counts of each spelling."""

import math
import shlex
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ppdm_dask.columns.kinds import Category, Date, Kind, Number
from ppdm_dask.columns.tally import Tally
from ppdm_dask.columns.text import (
    ISO_DATE,
    SUFFIXES,
    UNIX_TIME,
    WEEKDAY,
    bare_numbers,
    ending_in,
    matches,
    parse_dates,
    parse_numbers,
    unix_seconds,
    without_suffix,
)
from ppdm_dask.errors import ColumnError
from ppdm_dask.summary import Array

Text = tuple[pa.Array, Array]  # Distinct values, and how many people have each.

CONVINCING = 3.5  # Deviations of the noise.
STRAY = 0.05  # The part of a column that may be spelled some other way.
MOST_UNPARSED = 0.1

_ENDS = [None, *SUFFIXES]

_TIME = r"([ :]\d\d?:\d\d.*)?$"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_PARTS = {
    "%Y": r"\d{4}",
    "%y": r"\d\d",
    "%m": r"\d\d?",
    "%d": r"\d\d?",
    "%b": _MONTH,
    "%B": _MONTH + "[A-Za-z]+",
    ".": r"\.",
}
_PLAIN = ["%Y/%m/%d", "%Y.%m.%d", "%d-%b-%Y", "%d-%b-%y", "%b-%Y", "%d%b%Y", "%b-%y", "%m/%Y"]
_PLAIN += [
    f.replace("%b", b) for f in ("%d %b %Y", "%b %d, %Y", "%b %d %Y", "%b %Y") for b in ("%b", "%B")
]
_DAY_FIRST = [f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in ("%Y", "%y")]


def _pattern(format: str) -> str:
    for part, pattern in _PARTS.items():
        format = format.replace(part, pattern)
    return f"^({WEEKDAY})?{format}{_TIME}"


DATE_PATTERNS: dict[str | None, str] = {
    None: ISO_DATE,
    "%Y%m%d": r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$",
    **{format: _pattern(format) for format in [*_PLAIN, *_DAY_FIRST]},
}
ANY_DATE = "|".join(DATE_PATTERNS.values())


def spell_numbers(columns: Mapping[str, Text], tally: Tally) -> list[Kind]:
    """Each column as a number with its decimal mark, or as a category if its digits are codes."""
    if not columns:
        return []
    exact = [_count_numbers(*text) for text in columns.values()]
    counts, noise = tally.count("spellings of numbers", exact, math.sqrt(len(exact)), 1 / 100)
    return [_suffixed(name, rows, noise) for name, rows in zip(columns, counts, strict=True)]


def spell_dates_as_numbers(columns: Mapping[str, Array], tally: Tally) -> list[Kind]:
    """Those of the columns of numbers that hold dates, like 20240131 or as Unix time."""
    if not columns:
        return []
    exact = [_count_date_digits(values) for values in columns.values()]
    counts, noise = tally.count("dates as numbers", exact, math.sqrt(len(exact)), 1 / 15)
    return [
        Date(name=name, format=format, why="dates as numbers")
        for name, row in zip(columns, counts, strict=True)
        for format, count in zip(["%Y%m%d", UNIX_TIME], row, strict=False)
        if nearly_all(count, row.sum(), noise)
    ]


def nearly_all(count: float, among: float, noise: float) -> bool:
    doubt = CONVINCING * noise
    return bool(count > max(doubt, among / 2) and among - count <= STRAY * among + 2 * doubt)


def spell_dates(columns: Mapping[str, Text], tally: Tally) -> list[Kind]:
    """Each column as a date with its format."""
    if not columns:
        return []
    exact = [_count_dates(*text) for text in columns.values()]
    counts, noise = tally.count("spellings of dates", exact, math.sqrt(len(exact)), 1 / 50)
    return [_date(name, rows, noise) for name, rows in zip(columns, counts, strict=True)]


def _count_numbers(text: pa.Array, people: Array) -> Array:
    """People by suffix or none, and then by the first of these tests that their value passes."""
    suffix = np.zeros(len(text), int)
    if matches(text, ending_in(*SUFFIXES)).any():
        suffix = np.select([matches(text, ending_in(s)) for s in SUFFIXES], range(1, len(_ENDS)))
        text = without_suffix(text, *SUFFIXES)
    bare = bare_numbers(text)
    by_point, by_comma = parse_numbers(bare, "point"), parse_numbers(bare, "comma")
    tests = [
        matches(text, r"^(0\d+|\+?\d{10,})$"),
        np.isnan(by_point) & np.isnan(by_comma),
        np.isnan(by_comma),
        np.isnan(by_point),
        matches(bare, ","),
        matches(bare, r"\."),
        matches(bare, r"^[+-]?\d{3}$"),
    ]
    counts = np.zeros((len(_ENDS), len(tests) + 1))
    np.add.at(counts, (suffix, np.select(tests, range(len(tests)), len(tests))), people)
    return counts


def _suffixed(name: str, counts: Array, noise: float) -> Kind:
    """Numbers with several suffixes, or among much other text, are a category."""
    commonest = int(counts.sum(axis=1).argmax())
    evident = np.where(counts > CONVINCING * noise, counts, 0)
    others = evident[1:].sum() - evident[commonest].sum() * bool(commonest) + evident[0, 1]
    if others > MOST_UNPARSED * max(counts[commonest].sum(), evident.sum()):
        return Category(name=name)
    return _number(name, evident[commonest], _ENDS[commonest])


def _number(name: str, counts: Array, suffix: str | None) -> Kind:
    codes, _, point, comma, either_comma, either_point, hundreds, _ = counts
    if codes > counts.sum() / 100:
        return Category(name=name, why="codes, with leading zeros or ten digits or more")
    if point or comma:
        settled = min(point, comma) <= STRAY * max(point, comma)
    else:
        # Beside a bare 950, the mark in 1,250 divides thousands, and isn't a decimal comma.
        point, comma = either_comma, either_point
        settled = not (point or comma) or (hundreds > 0 and not (point and comma))
    if not settled:
        also = f",suffix={suffix}" if suffix else ""
        options = f"number:decimal=point{also}", f"number:decimal=comma{also}"
        raise _ambiguous(name, "numbers whose decimal mark may be a point or a comma", *options)
    return Number(
        name=name,
        decimal="comma" if comma > point else "point",
        suffix=suffix,
        why="numbers as text",
    )


def _count_date_digits(values: Array) -> Array:
    """People with a date like 20240131, with a Unix time from 1990 to 2040, and with neither."""
    values = values[np.isfinite(values) & (values > 0) & (values != 99_999_999)]
    year, month, day, seconds = (
        values // 10_000,
        values // 100 % 100,
        values % 100,
        unix_seconds(values),
    )
    is_day = (
        (year >= 1900) & (year <= 9999) & np.isin(month, range(1, 13)) & np.isin(day, range(1, 32))
    )
    return np.bincount(
        np.select([is_day, (seconds > 6.3e8) & (seconds < 2.2e9)], [0, 1], 2), None, 3
    )


def _count_dates(text: pa.Array, people: Array) -> Array:
    """People by format, and by whether the date can only be day first, or month first, or both."""
    counts, left = np.zeros((len(DATE_PATTERNS), 3)), np.ones(len(text), bool)
    for row, (format, pattern) in zip(counts, DATE_PATTERNS.items(), strict=True):
        own = left & matches(text, pattern)
        left &= ~own
        order = np.full(own.sum(), 2)
        if format in _DAY_FIRST and own.any():
            day, month = (parse_dates(text.filter(own), f) for f in (format, _month_first(format)))
            order = np.select([np.isnan(day) == np.isnan(month), np.isnan(month)], [2, 0], 1)
        row[:] = np.bincount(order, people[own], 3)
    return counts


def _date(name: str, counts: Array, noise: float) -> Kind:
    commonest = int(counts.sum(axis=1).argmax())
    format = list(DATE_PATTERNS)[commonest]
    if format in _DAY_FIRST:
        day, month, _ = np.where(counts[commonest] > CONVINCING * noise, counts[commonest], 0)
        if not (day or month) or min(day, month) > STRAY * max(day, month):
            options = (f"date:format={each}" for each in (format, _month_first(format)))
            raise _ambiguous(name, "dates that may be day first or month first", *options)
        format = format if day > month else _month_first(format)
    return Date(name=name, format=format, why="dates as text")


def _month_first(format: str) -> str:
    return "%m" + format[2] + "%d" + format[5:]


def _ambiguous(name: str, what: str, *kinds: str) -> ColumnError:
    options = " or ".join(f"--column {shlex.quote(f'{name}={kind}')}" for kind in kinds)
    return ColumnError(f"Column {name!r} holds {what}. Say which, with {options}.", name)
