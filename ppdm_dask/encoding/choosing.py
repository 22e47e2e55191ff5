"""Fitting an encoding, and choosing its codes, logarithms, clipping and indicators for blanks."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ppdm_dask.columns.kinds import Kind, Log, Number, Shares, Style
from ppdm_dask.columns.kinds.category import MOST_NAMED
from ppdm_dask.columns.kinds.date import CENTURY
from ppdm_dask.columns.profile import Profile, Profiler
from ppdm_dask.columns.strays import Bounds, find_codes
from ppdm_dask.columns.values import OTHER
from ppdm_dask.encoding.encoding import Encoding
from ppdm_dask.sources import Block
from ppdm_dask.summary import Array

COMMON_BLANKS = 0.1  # Of the rows. So many may mean "doesn't apply", which sets people apart.
TAILS = 8  # Deviations. Rows that are encoded later may lie this far out before they are clipped.
MOST_CLIPPED = 0.1  # Of a later batch's rows. If there are more, the column has moved.

SKEWNESS = 1.3  # An exponential distribution has 2, but a drawn table lacks the far tail.
WIDE = 4.4  # Octaves, if they were filled evenly.
VALLEY = 0.3  # Of the lower of the peaks on its two sides.


def fit_encoding(
    kinds: Sequence[Kind], profile: Profile, schema: pa.Schema, style: Style
) -> Encoding:
    """Each number with its mean and deviation, and each category with its common values."""

    def fitted(kind: Kind) -> Kind:
        name = kind.name
        if isinstance(kind, Number):
            return kind.fitted(profile.moments_of(name), profile.rows, schema.field(name).type)
        if isinstance(kind, Shares):
            return kind
        common = profile.commonest[name].nameable()[: MOST_NAMED[style.categories]]
        named = sorted(value for value, _ in common)
        return kind.but(named=named, shares=profile.shares_of(name, named))

    return Encoding.of(list(map(fitted, kinds)), style)


def choose_encoding(rows: pa.Table, kinds: Sequence[Kind], style: Style) -> Encoding:
    """As an analyst would prepare these rows. `kinds` have what --column and summaries advise."""
    kinds = [_chosen(rows, kind) for kind in kinds]
    profile = Profiler(kinds)(Block(rows, 0, str))
    for common in profile.commonest.values():
        del common.counts[OTHER]  # In a drawn table it is the pool already.
    fitted = fit_encoding(kinds, profile, rows.schema, style).columns
    return Encoding.of([_bounded(kind, profile) for kind in fitted], style)


def followed(encoding: Encoding, rows: pa.Table) -> Encoding:
    """For a later batch. Clipping a column that has left its range would hide that it has."""
    moved = [k.name for k in encoding.bounded if k.wild(rows[k.name]) > MOST_CLIPPED * len(rows)]
    return encoding.without_bounds(moved)


def _chosen(rows: pa.Table, kind: Kind) -> Kind:
    if not isinstance(kind, Number):
        return kind
    column = rows[kind.name]
    known = _known(kind, column)
    if len(known) and not kind.pinned:
        blank = 1 - len(known) / len(rows)
        kind = kind.with_codes(*find_codes(known, np.ones(len(known)), kind.is_time))
        kind, known = kind.but(blank=blank * (blank >= COMMON_BLANKS)), _known(kind, column)
        if type(kind) is Number and is_skewed(known):
            why = ", ".join(filter(None, [kind.why, "skewed"]))
            kind = Log(**kind.model_dump(exclude={"kind", "why"}), why=why)
    return kind.adapted(column) if isinstance(kind, Log) else kind.but(bounds=Bounds.around(known))


def _known(kind: Number, column: pa.ChunkedArray) -> Array:
    values = np.asarray(kind.read(column), np.float64)
    return values[~np.isnan(values)]


def _bounded(kind: Kind, profile: Profile) -> Kind:
    """Real people may have values that the noise hid, and that would swamp every distance."""
    if not isinstance(kind, Number) or isinstance(kind, Log):
        return kind
    reach = TAILS * kind.deviation if kind.varies else math.ulp(kind.mean)
    least, most = profile.range_of(kind.name)
    low, high = float(np.fmin(least, kind.mean - reach)), float(np.fmax(most, kind.mean + reach))
    half = max(high / 2 - low / 2, CENTURY * kind.is_time)  # Later batches have later dates.
    return kind.but(bounds=Bounds(median=low / 2 + high / 2, reach=half, low=low, high=high))


def is_skewed(values: Array) -> bool:
    """Whether they spread over many octaves, or have a long and unbroken upper tail."""
    if np.sum(values < 0) >= np.sum(values > 0) / 5:  # More than refunds.
        return False
    sizes = np.sort(np.abs(values[values != 0]))
    octaves = np.frexp(sizes)[1]
    heights = np.bincount(octaves - octaves[0]) / len(sizes)
    if _is_two_modes(heights):
        return False
    full, sizes = heights[heights > 0], sizes / sizes[len(sizes) // 2]
    bulk, most = sizes[: math.ceil(0.97 * len(sizes))], sizes[: math.ceil(0.995 * len(sizes))]
    is_wide = math.exp(-full @ np.log(full)) > WIDE and np.mean(bulk**2) > 1.7 * bulk.mean() ** 2

    # A distant segment is skewed too, but it leaves the octaves before it empty.
    tail = heights[heights.cumsum().searchsorted(0.5) :]
    is_unbroken = len(tail) > 2 and tail[:3].min() > 0.01
    gaps = most - most.mean()
    return bool(is_wide or (is_unbroken and np.mean(gaps**3) > SKEWNESS * gaps.std() ** 3))


def _is_two_modes(heights: Array) -> bool:
    """Whether one valley parts the lower amounts from a large and narrow mode, with no tail."""
    left, right = np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1]
    valley = np.flatnonzero(heights < VALLEY * np.minimum(left, right))
    valley = valley[np.minimum(left, right)[valley] > 0.01]
    if not len(valley) or np.any(np.diff(valley) > 1):
        return False
    upper = heights[valley[-1] + 1 :]
    return bool(upper.sum() > 0.15 and np.convolve(upper, [1, 1]).max() > 0.8 * upper.sum())
