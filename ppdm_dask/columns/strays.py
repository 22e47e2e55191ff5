"""Values that are no measurements: codes for "unknown", such as -999, and wild ones."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from pydantic import BaseModel

from ppdm_dask.columns.values import DAY
from ppdm_dask.summary import Array

STRAYS = 0.002  # Of the people, at each end of a column.
Family = tuple[float, ...]  # Codes that are used together, and so are counted together.
Range = tuple[float, float]

GAP = 20  # How many times further from the median than all the rest a wild value lies.
WILD_SHARE = 0.05  # Of the values that differ from the median.
MOST_WILD = 19  # Any more could form a group, and may be a real cluster,
MOST_CODES = 3  # unless they are a few values over and over: codes for "unknown".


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
    _days("1900-01-01", "1899-12-30", "1899-12-31", "1901-01-01"),
    _days("1970-01-01", "1969-12-31"),
    _days("2099-12-31", "2099-01-01", "2100-01-01", "2199-12-31", "2200-01-01", "2262-04-11"),
    _days("2999-12-31", "2999-01-01", "3000-01-01", "4712-12-31"),
    _days("9999-12-31", "9999-12-30", "9999-01-01", "9999-09-09"),
]


def conventional(time: bool) -> Array:
    return np.concatenate(DATES if time else NUMBERS)


def find_codes(values: Array, counts: Array, time: bool) -> tuple[Family, Range | None]:
    """The codes among values that so many people have, and the usual range of the others.

    >>> codes, usual = find_codes(np.array([1.0, 5, -997]), np.array([50, 50, 9]), False)
    >>> -998 in codes, usual
    (True, (1.0, 5.0))
    """
    days = whole_days(values) if time else values
    is_plain = ~np.isin(days, conventional(time)) & (counts > 0)
    if not is_plain.any():
        return (), None
    low, high = _range(values[is_plain], counts[is_plain])
    codes: Family = ()
    is_tiered = False
    for family in sorted(DATES if time else NUMBERS, key=lambda family: abs(family[0])):
        if not (count := counts[np.isin(days, family)].sum()):
            continue
        # Prices end in nines too. 99 is a code only on a scale that has a 1 or a 2, and 999 is
        # none where many pay 99.
        is_price = family[0] > 0 and (is_tiered or (family[0] == 99 and low > 2))
        if lies_far(family, low, high, time) and not is_price:
            codes += family
        else:
            is_tiered |= not time and family[0] > 0 and count > counts[is_plain].sum() / 5
            low, high = min(low, *family), max(high, *family)
    # -1 is a code if the other values are positive, so that not even a 0 leads up to it.
    others = is_plain & (values != -1)
    if -1 in values[is_plain] and others.any():
        least, most = _range(values[others], counts[others])
        if 0 < least < most:
            codes, low = (*codes, -1.0), least
    return codes, None if is_tiered else (low, high)


def _range(values: Array, counts: Array) -> Range:
    """Of all but the strays."""
    ends = np.quantile(values, [STRAYS, 1 - STRAYS], weights=counts, method="inverted_cdf")
    return float(ends[0]), float(ends[1])


def is_code(values: Array, codes: Sequence[float], time: bool = False) -> Array:
    """Which of `values` are one of `codes`. With `time`, any second of a code's day is.

    >>> is_code(np.array([3.0, -999.0]), [-999.0])
    array([False,  True])
    """
    values = np.asarray(values, np.float64)  # Or isin matches integers that round alike.
    return np.isin(whole_days(values) if time else values, codes)


def is_far_code(values: Array, usual: Range, time: bool = False) -> Array:
    """Which of `values` are any conventional code that lies far outside the `usual` range.

    A code that few people have doesn't show in noisy counts, and needn't: its distance tells.

    >>> is_far_code(np.array([3.0, 9_000.0, 9_999.0]), (1, 7))
    array([False, False,  True])
    """
    values = np.asarray(values, np.float64)
    found = (values < usual[0]) | (values > usual[1])
    outside, codes = whole_days(values[found]) if time else values[found], _far_codes(*usual, time)
    found[found] = codes[codes.searchsorted(outside)] == outside
    return np.asarray(found)


@lru_cache(4_096)
def _far_codes(low: float, high: float, time: bool) -> Array:
    """In order, and then a NaN, where a search for anything greater ends."""
    far = [each for each in (DATES if time else NUMBERS) if lies_far(each, low, high, time)]
    return np.sort([np.nan, *(code for family in far for code in family)])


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


class Bounds(BaseModel, frozen=True, defer_build=True):
    """Values further than `reach` from `median` are wild, and become `low` or `high`."""

    median: float
    reach: float
    low: float
    high: float

    @classmethod
    def around(cls, sample: Array) -> Bounds | None:
        """Looks for a gap, not a distance, because a heavy tail goes far without leaving one."""
        values = np.sort(sample[~np.isnan(sample)].astype(np.float64))
        median = values[len(values) // 2] if len(values) else 0
        distances = np.sort(np.abs(values[values != median] - median))
        if len(distances) * WILD_SHARE < 1:
            return None
        tail = distances[-1 - int(len(distances) * WILD_SHARE) :]
        gaps = (
            at
            for at in np.flatnonzero(tail[1:] > GAP * tail[:-1])
            if len(tail[at + 1 :]) <= MOST_WILD or len(np.unique(tail[at + 1 :])) <= MOST_CODES
        )
        furthest = tail[next(gaps, -1)]
        tame = values[np.abs(values - median) <= furthest]
        return cls(median=median, reach=GAP * furthest, low=tame[0], high=tame[-1])

    def admits(self, low: float, high: float) -> bool:
        return not (low < self.median - self.reach or high > self.median + self.reach)

    def clip(self, values: Array) -> tuple[Array, int]:
        """The tamed values, and how many were wild."""
        if not len(values) or self.admits(*(float(f.reduce(values)) for f in (np.fmin, np.fmax))):
            return values, 0
        # Rounded just as in `admits`, or one wild value would make those on the edge wild too.
        wild = (values < self.median - self.reach) | (values > self.median + self.reach)
        return np.where(wild, np.clip(values, self.low, self.high), values), int(wild.sum())
