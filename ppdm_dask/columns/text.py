"""Numbers and dates that are held as text. What doesn't parse becomes NaN."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppdm_dask.summary import Array

MARKERS = ["", "-", "--", ".", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "\\n"]
MARKERS += ["nil", "none", "null", "missing", "unknown", "0000-00-00", "0000-00-00 00:00:00"]
EMAIL = r"^[^@\s]+@[^@\s]+\.[^@\s]+$"
ISO_DATE = r"^\d{4}-\d\d?(-\d\d?([T ]\d.*)?)?$"
TIMES_OF_DAY: tuple[str, ...] = (
    "",
    " %H:%M:%S",
    " %H:%M",
    " %I:%M:%S %p",
    " %I:%M %p",
    " %H:%M:%S.%f",
)
TIMES_OF_DAY += (" %H:%M:%S %z", " %H:%M:%S%z", ":%H:%M:%S")
WEEKDAY = r"(?i:mon|tues?|wed|wednes|thu|thurs|fri|sat|satur|sun)(?i:day)?,? "
UNIX_TIME = "%s"  # A format, as in C's strftime.
# What may follow a number, each with its spellings.
SUFFIXES = {
    "years": "years?|yrs?",
    "months": "months?|mos?|mths?",
    "weeks": "weeks?|wks?",
    "days": "days?",
    "hours": "hours?|hrs?|h",
    "minutes": "minutes?|mins?",
    "seconds": "seconds?|secs?",
    "lb": "lbs?",
    "miles": "miles?|mi",
    **{unit: unit for unit in ("kg", "cm", "km", "kwh", "mb", "gb")},
}

_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|%|AUD|BRL|CAD|CHF|CNY|DKK|EUR|GBP|INR|JPY|MXN|NOK|NZD|PLN|SEK|USD|ZAR"
    r"|kr\.?|zł|Kč|Rs\.?"
)
_SPACES = r"[ '\x{a0}\x{202f}]"  # Between thousands.
_NUMBER = {
    "point": r"^[+-]?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}(,\d\d)*(,\d{3})+(\.\d*)?)([eE][+-]?\d\d?)?$",
    "comma": r"^[+-]?(\d+,?\d*|,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)([eE][+-]?\d\d?)?$",
}


def matches(text: pa.Array, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False))


def is_marker(text: pa.Array, others: Sequence[str] = ()) -> Array:
    """Where the text is a blank, or a usual way to write "missing", or one of `others`."""
    markers = pa.array([*MARKERS, *(other.lower() for other in others)])
    found = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(text)), markers)
    return np.asarray(found.to_numpy(zero_copy_only=False))


def bare_numbers(text: pa.Array) -> pa.Array:
    """Without currency signs and spaces, with any minus in front, `10+` as 10 and `< 1` as 0."""
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, rf"\s*({_CURRENCY})\s*", ""))
    text = pc.replace_substring_regex(text, r"^\((.*)\)$|^\x{2212}(.*)|^(.*\d)-$", r"-\1\2\3")
    text = pc.replace_substring_regex(text, r"(\d)\+$", r"\1")
    text = pc.replace_substring_regex(text, "^< ?1$", "0")
    spaced = matches(text, rf"^[+-]?\d{{1,3}}({_SPACES}\d{{3}})+([.,]\d*)?$")
    return pc.if_else(spaced, pc.replace_substring_regex(text, _SPACES, ""), text)


def ending_in(*suffixes: str) -> str:
    """The pattern of a number's last character, and then one of these suffixes."""
    return rf"(?i)([\d+]) ?(?:{'|'.join(SUFFIXES[suffix] for suffix in suffixes)})\s*$"


def without_suffix(text: pa.Array, *suffixes: str) -> pa.Array:
    return pc.replace_substring_regex(text, ending_in(*suffixes), r"\1")


def unix_seconds(ticks: Array) -> Array:
    """From seconds, milliseconds, microseconds or nanoseconds, as each one's size tells."""
    ticks = ticks.astype(np.float64)  # The lowest integer, which is pandas' NaT, has no `abs`.
    return np.asarray(ticks / 1_000.0 ** np.searchsorted([1e11, 1e14, 1e17], np.abs(ticks)))


def parse_numbers(text: pa.Array, decimal: str) -> Array:
    """`decimal` is "point" for 1,234.5 and "comma" for 1.234,5."""
    if not matches(text, _NUMBER[decimal]).all():
        text = bare_numbers(text)
        text = pc.if_else(matches(text, _NUMBER[decimal]), text, None)
    text = pc.replace_substring(text, "," if decimal == "point" else ".", "")
    digits = pc.utf8_ltrim(pc.replace_substring(text, ",", "."), "+")
    return np.asarray(digits.cast(pa.float64()).to_numpy(zero_copy_only=False))


def parse_dates(text: pa.Array, format: str | None) -> Array:
    """Seconds since 1970. A time of day may follow a date, whether or not `format` has one."""
    if format == UNIX_TIME:
        return unix_seconds(parse_numbers(text, "point"))
    import pandas as pd

    # One time in nanoseconds would make pandas read all so, and lose the dates past 2262.
    text = pc.replace_substring_regex(pc.utf8_trim_whitespace(text), r"(\.\d{6})\d+", r"\1")
    if not re.search("%[aAZ]", format or ""):  # A zone's name is ambiguous, and is read as UTC.
        spare = rf"^{WEEKDAY}|(:\d\d(?:\.\d+)?(?: [AP]M)?) [A-Z]{{3,4}}$"
        text = pc.replace_substring_regex(text, spare, r"\1")
    seconds = np.full(len(text), np.nan)
    if format is None:
        formats, left = ["ISO8601"], matches(text, ISO_DATE)
    else:
        has_time = "%H" in format or "%I" in format
        formats = [format + time for time in TIMES_OF_DAY[: 1 if has_time else None]]
        left = matches(text, r"\d")
    for each in formats:
        if left.any():
            times = pd.to_datetime(
                text.filter(left).to_pandas(), errors="coerce", utc=True, format=each
            )
            seconds[left] = (
                times.dt.as_unit("us") - pd.Timestamp(0, unit="s", tz="UTC")
            ).dt.total_seconds()
            left &= np.isnan(seconds) & matches(text, ":")
    return seconds
