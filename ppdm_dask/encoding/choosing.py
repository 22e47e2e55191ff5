"""Choosing an encoding from some rows: codes, logarithms, clipping, and indicators for blanks."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import coded
from ppdm_dask.columns.codes import find_codes
from ppdm_dask.columns.kinds import Category, Kind, Log, Number, Shares, Style
from ppdm_dask.columns.kinds.category import MOST_NAMED
from ppdm_dask.columns.kinds.date import CENTURY
from ppdm_dask.columns.values import FEWEST_TO_NAME, OTHER
from ppdm_dask.columns.wild import Bounds
from ppdm_dask.encoding.encoding import Encoding
from ppdm_dask.encoding.skew import is_skewed
from ppdm_dask.engine.threads import in_threads
from ppdm_dask.summary import Array, Moments

COMMON_BLANKS = 0.1  # Of the rows. So many may mean "doesn't apply", which sets people apart.
TAILS = 8  # Deviations. Rows that are encoded later may lie this far out before they are clipped.
MOST_CLIPPED = 0.1  # Of a later batch's rows. If there are more, the column has moved.


def fit_encoding(rows: pa.Table, kinds: Sequence[Kind], style: Style) -> Encoding:
    """`kinds` say how the columns are read, and what --column and the summaries advise."""

    def fitted(kind: Kind) -> Kind:
        if isinstance(kind, Number):
            return _number(kind, rows[kind.name])
        if isinstance(kind, Category) and not isinstance(kind, Shares):
            return _category(kind, rows[kind.name], MOST_NAMED[style.categories])
        return kind

    return Encoding.of(in_threads(fitted, kinds), style)


def followed(encoding: Encoding, rows: pa.Table) -> Encoding:
    """For a later batch. Clipping a column that has left its range would hide that it has."""
    moved = [k.name for k in encoding.bounded if k.wild(rows[k.name]) > MOST_CLIPPED * len(rows)]
    return encoding.without_bounds(moved)


def _category(kind: Category, column: pa.ChunkedArray, most: int) -> Category:
    entries, places = coded(pa.chunked_array([kind.read(column)]))
    counts = dict(zip(entries.to_pylist(), np.bincount(places).tolist(), strict=False))
    common = [value for value, rows in counts.items() if rows >= FEWEST_TO_NAME and value != OTHER]
    named = sorted(sorted(common, key=lambda value: (-counts[value], value))[:most])
    own = [counts[value] for value in named]
    return kind.but(named=named, shares=[n / len(column) for n in [*own, len(column) - sum(own)]])


def _number(kind: Number, column: pa.ChunkedArray) -> Number:
    values = np.asarray(kind.read(column), np.float64)
    blank = float(np.isnan(values).mean())
    if not kind.pinned and blank < 1:
        known = _known(values)
        kind = kind.with_codes(*find_codes(known, np.ones(len(known)), kind.is_time))
        values = np.asarray(kind.read(column), np.float64)
        if type(kind) is Number and is_skewed(_known(values)):
            why = ", ".join(filter(None, [kind.why, "skewed"]))
            kind = Log(**kind.model_dump(exclude={"kind", "why"}), why=why)
    kind = kind.adapted(column)
    values = kind.transform(values)
    if not isinstance(kind, Log) and (gap := Bounds.around(values)):
        values, _ = gap.clip(values)
    has_indicator = not kind.pinned and COMMON_BLANKS <= blank < 1
    # With an indicator, the number and its blanks share the weight of one column. If most are
    # blank, having a number at all says more than which.
    present = 1 - blank * has_indicator
    rows = len(values) * present * min(2 * present, 1) ** 2
    moments = Moments(*(each[0] for each in vars(Moments.of(values[:, None])).values()))
    kind = kind.fitted(moments, rows, column.type).but(blank=blank * has_indicator)
    return kind if isinstance(kind, Log) else kind.but(bounds=_bounds(kind, moments))


def _known(values: Array) -> Array:
    return values[~np.isnan(values)]


def _bounds(kind: Number, moments: Moments) -> Bounds:
    """Real people may have values that the noise hid, and that would swamp every distance."""
    reach = TAILS * kind.deviation if kind.varies else math.ulp(kind.mean)
    low = float(np.fmin(moments.low, kind.mean - reach))
    high = float(np.fmax(moments.high, kind.mean + reach))
    half = max(high / 2 - low / 2, CENTURY * kind.is_time)  # Later batches have later dates.
    return Bounds(median=low / 2 + high / 2, reach=half, low=low, high=high)
