"""Where a column's values lie, with no bounds given.

One noisy histogram over the signed powers of two covers every float64, so its bins are public. A
column that fills only a bin or two, such as a date, is then looked at more and more closely.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppdm_dask.privacy.accountant import Accountant
from ppdm_dask.privacy.codes import DATES, NUMBERS, Family, lies_far, whole_days
from ppdm_dask.privacy.queries import EVIDENT, noisy_counts
from ppdm_dask.summary import Array

OCTAVES = 1000  # On each side of 1. Anything smaller is 0, and anything larger is missing.
PRECISION = 2.0**-44  # Values that differ by less than this part of their size are the same.
ZOOM_BINS = 64
MOST_ZOOMS = 10
ZOOMING = 0.5  # The most that all zooms may add to the histogram's share.

# A bin is [low, high). The commonest exact values have bins of their own, which shows flags.
_POWERS = 2.0 ** np.arange(-OCTAVES, OCTAVES + 1)
_EXACT = np.array([-1.0, 1.0, 2.0])
_EDGES = np.sort(
    np.r_[np.setdiff1d(np.r_[-_POWERS, _POWERS], _EXACT), _EXACT - PRECISION, _EXACT + PRECISION]
)
_LOWS, _HIGHS = _EDGES[:-1].copy(), _EDGES[1:].copy()
for _value in (0.0, *_EXACT):
    _LOWS[_EDGES.searchsorted(_value) - 1] = _HIGHS[_EDGES.searchsorted(_value) - 1] = _value
_LOWS, _HIGHS = (
    np.where(np.abs(e - np.rint(e)) == PRECISION, np.rint(e), e) for e in (_LOWS, _HIGHS)
)
_MISSING = len(_LOWS)  # The cell after the bins. Those of the codes follow it.


@dataclass(frozen=True)
class Amounts:
    """One column of numbers, a value for each person, and what its type and options say."""

    values: Array  # float64, with NaN for missing.
    log: bool | None = None  # None leaves the choice to the data.
    find_codes: bool = True
    whole: bool = False
    time: bool = False  # Seconds since 1970.
    flag: bool = False


@dataclass(frozen=True)
class Outline:
    """The bins in which a column evidently has people. All of it is noisy."""

    lows: Array
    highs: Array
    counts: Array
    sigma: float
    missing: float = 0.0  # People, with those who have a code.
    codes: Family = ()
    suspects: tuple[tuple[Family, float], ...] = ()  # Codes not judged yet, with their counts.

    @property
    def low(self) -> float:
        return float(self.lows.min())

    @property
    def high(self) -> float:
        return float(self.highs.max())

    @property
    def constant(self) -> bool:
        if not len(self.counts):
            return True
        size = max(-self.low, self.high)
        # What is left when equal sums are subtracted: zeros, and a few of the last bits of 1.
        dust = 1e-17 < size < 1e-14 and bool(np.any((self.lows == 0) & (self.highs == 0)))
        return dust or self.high - self.low <= 4 * PRECISION * size


def outline(
    columns: Sequence[Amounts], people: float, accountant: Accountant, share: float
) -> list[Outline]:
    """Each column's outline, for `share` of the budget, and half as much again if some zoom."""
    cells = [_cells(column) for column in columns]
    sizes = [_MISSING + 1 + len(_families(column)) for column in columns]
    histograms, sigma = noisy_counts("magnitudes", cells, sizes, accountant, share)
    outlines = [
        _read(h, column, people, sigma) for h, column in zip(histograms, columns, strict=True)
    ]

    pending = [i for i, found in enumerate(outlines) if _is_narrow(found)]
    allowance = ZOOMING * share
    for zooms_left in range(MOST_ZOOMS, 0, -1):
        if not pending:
            break
        # A column that needs a zoom has most people in one bin, which shows through much noise.
        enough = len(pending) * (accountant.deviation(1, 1) / max(people / 16, 1)) ** 2
        part = min(max(enough, allowance / MOST_ZOOMS / 2), allowance / min(zooms_left, 3))
        allowance -= part
        edges = [_finer(outlines[i], columns[i].whole) for i in pending]
        bins = [_bins(columns[i].values, e) for i, e in zip(pending, edges, strict=True)]
        histograms, sigma = noisy_counts(
            "zoom", bins, [len(e) + 1 for e in edges], accountant, part
        )
        closer = []
        for i, edge, counts in zip(pending, edges, histograms, strict=True):
            before = outlines[i]
            after = outlines[i] = _zoomed(before, edge, counts[1:-1], sigma, columns[i].whole)
            if not after.constant and 8 * (after.high - after.low) < before.high - before.low:
                closer.append(i)
        pending = closer
    return [_judge_codes(o, column.time) for o, column in zip(outlines, columns, strict=True)]


def _families(column: Amounts) -> list[Family]:
    return [] if column.flag or not column.find_codes else DATES if column.time else NUMBERS


def _cells(column: Amounts) -> Array:
    """Each person's one cell: a bin, missing, or a family of codes."""
    cells = _bins(column.values, _EDGES) - 1
    cells[cells < 0] = _MISSING
    if families := _families(column):
        codes = np.concatenate(families)
        family = np.repeat(np.arange(len(families)), [len(f) for f in families])
        order = codes.argsort()
        values = whole_days(column.values) if column.time else column.values
        place = order.take(codes[order].searchsorted(values), mode="clip")
        cells = np.where(codes[place] == values, _MISSING + 1 + family[place], cells)
    return cells.astype(np.int16)


def _bins(values: Array, edges: Array) -> Array:
    """0 below the edges, and len(edges) above them or if missing."""
    return edges.searchsorted(values, side="right")


def _read(histogram: Array, column: Amounts, people: float, sigma: float) -> Outline:
    """Tell bins with people from noise. The less likely a bin is, the more it has to show."""
    counts, missing, coded = histogram[:_MISSING], histogram[_MISSING], histogram[_MISSING + 1 :]
    lows, highs = _LOWS, _HIGHS
    exact = lows == highs
    possible = np.ones(_MISSING, bool)
    if column.flag:
        possible = exact & ((lows == 0) | (lows == 1))
    elif column.whole:
        lows = np.where(
            exact, lows, np.where(lows <= 2, np.floor(lows) + (np.abs(lows) <= 2), lows)
        )
        highs = np.where(exact, highs, np.ceil(highs) - 1)
        possible = (lows <= highs) & (np.abs(lows) <= 2.0**64) & (exact | (np.abs(lows) >= 3))
    octave = np.log2(np.maximum(np.abs(_LOWS / 2 + _HIGHS / 2), _POWERS[0]))
    zero = exact & (lows == 0)
    scores = np.where(possible, counts / sigma, -np.inf)

    # Two bins side by side show a thin column sooner than either does.
    usual = zero | ((octave > -10) & (octave < 34))
    doubt = np.where(usual, np.where(highs < 0, 0.7, 0), 2)
    beside = np.maximum(np.r_[scores[1:], 0], np.r_[0, scores[:-1]]).clip(0, np.maximum(scores, 0))
    strength = np.maximum(scores, (scores + beside) / math.sqrt(2)) - doubt
    found = (scores > 4.4 + doubt) | (zero & (scores > EVIDENT))
    missing = missing if missing > EVIDENT * sigma else 0.0
    suspects = tuple(
        (family, float(count))
        for family, count in zip(_families(column), coded, strict=True)
        if count > 3.7 * sigma
    )
    unexplained = people - missing - sum(count for _, count in suspects) - counts[found].sum()
    rest = np.where(found & zero, -np.inf, strength)
    if not (found & ~zero).any() and (
        rest.max() > 3.5 or unexplained > max(people / 4, EVIDENT * sigma) or column.flag
    ):
        found[rest.argmax()] = True

    if (found & ~zero).any():
        for _ in range(3):
            for side in (lows > 0, highs < 0):
                if (found & side).any():
                    seen = octave[found & side]
                    gap = np.maximum(octave - seen.max(), seen.min() - octave)
                    found |= side & (scores > np.select([gap < 1.1, gap < 3.1], [2, 3.2], np.inf))
        mirrored = (octave <= octave[found].max()) & (octave > octave[found].max() - 4)
        found |= mirrored & (scores > EVIDENT)
    if column.flag:
        found = possible
    counts = np.maximum(counts[found], sigma)
    return Outline(lows[found], highs[found], counts, sigma, missing, suspects=suspects)


def _is_narrow(found: Outline) -> bool:
    if found.constant or np.all(found.lows == found.highs):
        return False
    return (
        found.high - found.low <= 3 * min(abs(found.low), abs(found.high))
        and found.low * found.high > 0
    )


def _finer(found: Outline, whole: bool) -> Array:
    step = (found.high - found.low) / ZOOM_BINS
    if whole:
        step = math.floor(step) + 1.0
        return np.arange(math.floor((found.high - found.low) / step) + 2) * step + found.low
    return found.low + (np.arange(ZOOM_BINS + 2) - 0.5) * step


def _zoomed(found: Outline, edges: Array, counts: Array, sigma: float, whole: bool) -> Outline:
    """The finer outline, if it accounts for nearly everyone."""
    full = counts > 3.5 * sigma
    if counts[full].sum() < 0.75 * found.counts.sum():
        return found
    lows, highs = edges[:-1][full], edges[1:][full] - whole
    return replace(found, lows=lows, highs=highs, counts=counts[full], sigma=sigma)


def _judge_codes(found: Outline, time: bool) -> Outline:
    """Codes far from the other values are missing. The rest are values like any other."""
    for family, count in sorted(found.suspects, key=lambda suspect: abs(suspect[0][0])):
        if len(found.counts) and lies_far(family, found.low, found.high, time):
            found = replace(found, codes=found.codes + family, missing=found.missing + count)
        else:
            lows, highs = np.append(found.lows, min(family)), np.append(found.highs, max(family))
            found = replace(found, lows=lows, highs=highs, counts=np.append(found.counts, count))
    return replace(found, suspects=())
