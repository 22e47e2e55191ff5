"""The ways in which one person's many values become one. To add one, list it in `HOWS`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import whole
from ppdm_dask.columns.kinds import Category, Date, Kind, Log, Number, Shares
from ppdm_dask.columns.values import DAY
from ppdm_dask.errors import InputError, unknown
from ppdm_dask.people import combiners
from ppdm_dask.people.combiners import Combiner
from ppdm_dask.summary import Array

# Columns that order a block's rows, beside its own. The lowest comes first.
LATEST, LAST = "\0latest", "\0last"
CODES = "\0codes of "  # Before a category's name: each row's place among its named values.

AUTO = "auto"
# A person's shares are a mean of many one-hot rows, and so vary far less than one such row.
MOST_SHARES_WEIGHT = 2.0
# A busy person has many rows, a recent one and an early one, so each of the three weighs less.
ACTIVITY_WEIGHT = 0.7
TENURE_WEIGHT = 0.5  # Less still: in a window of time, only its tail of newcomers varies.

Takes = Literal["number", "date", "category"]


@dataclass(frozen=True)
class How:
    takes: tuple[Takes, ...]
    combiner: Callable[[Any], Combiner]  # From the kind of the column that is summarised.
    kind: Callable[[Any], Kind]  # Of the result, from the same.
    suffix: bool = True  # Whether the result is named like `amount_mean`, or just `amount`.
    counts_back: bool = False  # Whether the result is a time, to be given in days ago.
    without_rows: float = np.nan  # For someone who isn't in a joined table.


def _alike(kind: Kind) -> Kind:
    """The values have been read by now, so only what comes after reading is passed on."""
    return type(kind)(name=kind.name, kind=kind.kind, weight=kind.weight, pinned=kind.pinned)


def _count(kind: Kind) -> Kind:
    return Number(name=kind.name, weight=kind.weight)


def _days(weight: float, kind: Kind) -> Kind:
    return Log(name=kind.name, weight=kind.weight * weight)


def _shares(kind: Category) -> Kind:
    weight = min(max(sum(share > 0 for share in kind.shares) - 1, 1) ** 0.5, MOST_SHARES_WEIGHT)
    return Shares(
        name=kind.name, named=kind.named, shares=kind.shares, weight=kind.weight * round(weight, 2)
    )


def _last(kind: Kind) -> Combiner:
    return combiners.Pick([kind.name], [LATEST, LAST], skip_missing=True)


def _lowest(kind: Kind) -> Combiner:
    return combiners.Extreme(kind.name, np.fmin)


def _highest(kind: Kind) -> Combiner:
    return combiners.Extreme(kind.name, np.fmax)


def _values(kind: Category) -> Combiner:
    return combiners.CountValues(CODES + kind.name, len(kind.shares))


_ANY: tuple[Takes, ...] = ("number", "date", "category")
HOWS = {
    "sum": How(("number",), lambda kind: combiners.Sum(kind.name), _alike, without_rows=0),
    "mean": How(("number", "date"), lambda kind: combiners.Mean(kind.name), _alike),
    "min": How(("number", "date"), _lowest, _alike),
    "max": How(("number", "date"), _highest, _alike),
    "distinct": How(_ANY, lambda kind: combiners.CountDistinct(kind.name), _count, without_rows=0),
    "last": How(_ANY, _last, _alike, suffix=False),
    "shares": How(("category",), _values, _shares, suffix=False),
    "recency": How(("date",), _highest, partial(_days, ACTIVITY_WEIGHT), counts_back=True),
    "tenure": How(("date",), _lowest, partial(_days, TENURE_WEIGHT), counts_back=True),
}
DEFAULT_HOWS: dict[Takes, list[str]] = {
    "number": ["mean"],
    "date": ["recency", "tenure"],
    "category": ["shares"],
}


def what_is(kind: Kind) -> Takes:
    return (
        "date" if isinstance(kind, Date) else "number" if isinstance(kind, Number) else "category"
    )


def parse_summaries(specs: Mapping[str, Any]) -> dict[str, list[str]]:
    """Each name or pattern with its summaries, from texts such as `sum/mean` or from lists."""
    parsed = {}
    for name, spec in specs.items():
        hows = [
            str(how).strip().lower() for how in (spec.split("/") if isinstance(spec, str) else spec)
        ]
        for how in hows:
            if how not in HOWS and hows != [AUTO]:
                raise unknown("summary", how, HOWS)
        if not hows:
            raise InputError(f"--summarise has no summary for {name!r}.")
        parsed[name] = list(dict.fromkeys(hows))
    return parsed


def as_column(how: How, kind: Kind, values: Any, matches: Array, day: float) -> pa.Array:
    """A finished summary, for people who are at `matches` among its own, or at -1 if absent."""
    absent = matches < 0
    if isinstance(values, pa.ChunkedArray) and pa.types.is_dictionary(values.type):
        return whole(values).take(pa.array(matches, mask=absent))
    numbers = np.asarray(values, np.float64)
    if how.counts_back:
        numbers = np.maximum(day + 1 - numbers / DAY, 0)  # To the end of that day.
    numbers = numbers[matches] if len(numbers) else np.empty((len(matches), *numbers.shape[1:]))
    numbers[absent] = how.without_rows
    if numbers.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(numbers.ravel(), numbers.shape[1])
    if isinstance(how.kind(kind), Date):
        return pa.array((numbers * 1e6).astype("m8[us]") + np.datetime64(0, "us"))
    return pa.array(numbers)
