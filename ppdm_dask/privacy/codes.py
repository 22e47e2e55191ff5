"""The conventional stand-ins for a missing value, such as -999 and 9999-12-31."""

from collections.abc import Sequence

import numpy as np

from ppdm_dask.summary import Array

DAY = 86_400
Family = tuple[float, ...]  # Codes that are used together, and so are counted together.


def _nines(digits: int) -> Family:
    nines = 10.0**digits - 1
    decimals = (nines + 0.9, nines + 0.99) if digits > 2 else ()
    return (nines, nines - 1, nines - 2, nines - 3, nines / 9 * 8, nines / 9 * 7, *decimals)


def _days(*days: str) -> Family:
    return tuple(np.array(days, "M8[s]").astype(float).tolist())


NUMBERS: list[Family] = [
    (-9.0, -8.0, -7.0),
    *(tuple(sign * code for code in _nines(n)) for n in range(2, 11) for sign in (1, -1)),
    (2.0**31 - 1, 2.0**32 - 1),
    (-(2.0**31),),
    (2.0**15 - 1, 2.0**16 - 1),
    (-(2.0**15),),
]
DATES: list[Family] = [
    _days("0001-01-01"),
    _days("1753-01-01", "1800-01-01"),
    _days("1899-12-30", "1899-12-31", "1900-01-01", "1901-01-01"),
    _days("1970-01-01", "1969-12-31"),
    _days("2099-12-31", "2099-01-01", "2100-01-01", "2199-12-31", "2200-01-01", "2262-04-11"),
    _days("2999-12-31", "2999-01-01", "3000-01-01", "4712-12-31"),
    _days("9999-12-31", "9999-12-30", "9999-01-01", "9999-09-09"),
]


def is_code(values: Array, codes: Sequence[float], time: bool = False) -> Array:
    """Which of `values` are one of `codes`. With `time`, any second of a code's day is.

    >>> is_code(np.array([3.0, -999.0]), [-999.0])
    array([False,  True])
    """
    return np.isin(whole_days(values) if time else values, codes)


def whole_days(seconds: Array) -> Array:
    # The last microsecond of 9999 rounds up to the next year in float64.
    return np.asarray(np.floor(np.minimum(seconds, DATES[-1][0]) / DAY) * DAY)


def lies_far(family: Family, low: float, high: float, time: bool) -> bool:
    """Whether codes are too far from the other values, `low` to `high`, to be real."""
    code = family[0]
    if time:
        return not low <= code <= high
    if code < 0 <= low and (high > low or code < -9):
        return True
    beyond = max(code - high, low - code)
    return high > low and beyond > 3.5 * (high - low) and abs(code) > 3 * max(high, -low)
