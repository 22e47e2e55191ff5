"""Reductions of each person's rows, in three steps, so that partitions can work apart.

`of` reduces a block's rows to a state for each person in it, `combine` merges states of the same
person, and `finish` gives the value. Every `combine` is associative and commutative, but for the
rounding of sums, so the result doesn't depend on how the rows were partitioned.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import whole
from ppdm_dask.keys.hashing import row_hashes
from ppdm_dask.summary import Array

State = Sequence[Any]  # NumPy or Arrow arrays, each with an entry for each person.

MOST_DISTINCT = 100_000  # A count of distinct values stops here, so that no person fills a worker.
DIGIT_BITS = 26  # Float64 then holds the exact sum of a hundred million digits.


class ByPerson:
    """Rows, grouped by their person."""

    def __init__(self, people: Array) -> None:
        # Sorting numbers is far faster than `argsort`, so each row's number rides in the low bits
        # of its hash. That misorders the rare hashes that agree in all the other bits.
        low = np.uint64(2 ** len(people).bit_length() - 1)
        order = (np.sort(people & ~low | np.arange(len(people), dtype=np.uint64)) & low).view(
            np.intp
        )
        ordered = people.take(order)
        if (ordered[1:] < ordered[:-1]).any():
            again = ordered.argsort(kind="stable")
            order, ordered = order[again], ordered[again]
        is_first = np.append(True, ordered[1:] != ordered[:-1])[: len(people)]
        starts = np.flatnonzero(is_first)
        self.people, self.sizes = ordered.take(starts), narrow(np.diff(starts, append=len(people)))
        self.of_row = np.empty(len(people), np.intp)
        self.of_row[order] = is_first.cumsum() - 1

    def __len__(self) -> int:
        return len(self.people)

    def sum(self, values: Array) -> Array:
        return np.bincount(self.of_row, values, len(self))

    def count(self, weights: Array) -> Array:
        """The sums of whole numbers that aren't negative."""
        most = int(weights.max(initial=0)) * int(self.sizes.max(initial=0))
        counts = np.zeros(len(self), np.min_scalar_type(most))
        np.add.at(counts, self.of_row, weights.astype(counts.dtype, copy=False))
        return narrow(counts)

    def extreme(self, which: np.ufunc, values: Array) -> Array:
        """`which` is such as `np.fmin`."""
        result = np.empty(len(self), values.dtype)
        result[self.of_row] = values
        which.at(result, self.of_row, values)
        return result

    def first(self, *keys: Array) -> Array:
        """For each person, a row that is lowest by the first key, and by the next among ties."""
        rows = np.arange(len(self.of_row))
        for key in keys:
            lowest, groups = np.empty(len(self), key.dtype), self.of_row[rows]
            lowest[groups] = key[rows]
            np.minimum.at(lowest, groups, key[rows])
            rows = rows[key[rows] == lowest[groups]]
        chosen = np.empty(len(self), np.intp)
        chosen[self.of_row[rows]] = rows
        return chosen


def narrow(counts: Array) -> Array:
    """In the smallest type that holds them, as most of what is shuffled is small counts."""
    return counts.astype(np.min_scalar_type(int(counts.max(initial=0))))


@np.errstate(invalid="ignore")
def narrow_if_whole(values: Array) -> Array:
    """As for counts, if nothing is lost by it: seconds and quantities are mostly whole."""
    counts = values.astype(np.uint32)
    return narrow(counts) if np.array_equal(counts, values) else values


class Combiner(ABC):
    @abstractmethod
    def of(self, rows: pa.Table, groups: ByPerson) -> State: ...

    @abstractmethod
    def combine(self, state: State, groups: ByPerson) -> State: ...

    def finish(self, state: State) -> Sequence[Any]:
        """One column or more, in NumPy or Arrow."""
        return state


@dataclass(frozen=True)
class Count(Combiner):
    def of(self, rows: pa.Table, groups: ByPerson) -> State:
        return [groups.sizes]

    def combine(self, state: State, groups: ByPerson) -> State:
        return [groups.count(np.asarray(state[0]))]

    def finish(self, state: State) -> Sequence[Any]:
        return [np.asarray(state[0], np.float64)]


@dataclass(frozen=True)
class Sum(Combiner):
    column: str

    def of(self, rows: pa.Table, groups: ByPerson) -> State:
        values = np.asarray(rows[self.column], np.float64)
        absent = np.isnan(values)
        if not absent.any():
            return [narrow_if_whole(groups.sum(values)), groups.sizes]
        return [groups.sum(np.where(absent, 0, values)), groups.count(~absent)]

    def combine(self, state: State, groups: ByPerson) -> State:
        return [groups.sum(np.asarray(state[0])), groups.count(np.asarray(state[1]))]

    def finish(self, state: State) -> Sequence[Any]:
        return [np.asarray(state[0], np.float64)]


@dataclass(frozen=True)
class Mean(Sum):
    @np.errstate(invalid="ignore")
    def finish(self, state: State) -> Sequence[Any]:
        return [np.asarray(state[0]) / np.asarray(state[1])]


@dataclass(frozen=True)
class Reproducible(Combiner):
    """A sum or mean that is the same to the last bit, wherever the blocks end.

    Each value is cut into digits at fixed powers of two. A person's three highest places are added
    up as whole numbers, which nothing rounds (Demmel and Nguyen, 2015).
    """

    plain: Sum

    def of(self, rows: pa.Table, groups: ByPerson) -> State:
        values = np.asarray(rows[self.plain.column], np.float64)
        present = np.isfinite(values)
        values = np.where(present, values, 0)
        largest = np.maximum(groups.extreme(np.fmax, np.abs(values)), np.finfo(float).tiny)
        top = np.frexp(largest)[1] // DIGIT_BITS
        rest, sums = np.ldexp(values, (-DIGIT_BITS * top)[groups.of_row]), []
        for _ in range(3):
            digits = np.trunc(rest)
            sums.append(groups.sum(digits))
            rest = (rest - digits) * 2.0**DIGIT_BITS
        return [groups.count(present), top, *sums]

    def combine(self, state: State, groups: ByPerson) -> State:
        counts, tops, *digits = map(np.asarray, state)
        top = groups.extreme(np.fmax, tops)
        lower = top[groups.of_row] - tops
        aligned = (np.select([lower == at - own for own in range(3)], digits) for at in range(3))
        return [groups.count(counts), top, *map(groups.sum, aligned)]

    def finish(self, state: State) -> Sequence[Any]:
        counts, top, *digits = map(np.asarray, state)
        total = sum(np.ldexp(each, DIGIT_BITS * (top - at)) for at, each in enumerate(digits))
        return self.plain.finish([total, counts])


@dataclass(frozen=True)
class Extreme(Combiner):
    column: str
    which: np.ufunc  # `np.fmin` or `np.fmax`, which pass over NaN.

    def of(self, rows: pa.Table, groups: ByPerson) -> State:
        return self.combine([narrow_if_whole(np.asarray(rows[self.column], np.float64))], groups)

    def combine(self, state: State, groups: ByPerson) -> State:
        return [groups.extreme(self.which, np.asarray(state[0]))]

    def finish(self, state: State) -> Sequence[Any]:
        return [np.asarray(state[0], np.float64)]


@dataclass(frozen=True)
class Pick(Combiner):
    """The `columns` of the row that is lowest in the columns `by`; of any row if there are none."""

    columns: Sequence[str]
    by: Sequence[str] = ()
    skip_missing: bool = False  # Whether a row with a value goes before one without.

    def of(self, rows: pa.Table, groups: ByPerson) -> State:
        values = [rows[name] for name in self.columns]
        absent = [values[0].is_null(nan_is_null=True)] if self.skip_missing else []
        return self.combine([*values, *absent, *(rows[name] for name in self.by)], groups)

    def combine(self, state: State, groups: ByPerson) -> State:
        chosen = groups.first(*map(np.asarray, state[len(self.columns) :]))
        return [column.take(chosen) for column in state]

    def finish(self, state: State) -> Sequence[Any]:
        return state[: len(self.columns)]


@dataclass(frozen=True)
class Varies(Combiner):
    """Whether a person's rows hold more than one value."""

    column: str

    def of(self, rows: pa.Table, groups: ByPerson) -> State:
        hashed = _hashes(rows, self.column)
        return self.combine([hashed, hashed], groups)

    def combine(self, state: State, groups: ByPerson) -> State:
        low, high = map(np.asarray, state)
        return [groups.extreme(np.fmin, low), groups.extreme(np.fmax, high)]

    def finish(self, state: State) -> Sequence[Any]:
        return [np.asarray(state[0]) < np.asarray(state[1])]


@dataclass(frozen=True)
class CountDistinct(Combiner):
    column: str

    def of(self, rows: pa.Table, groups: ByPerson) -> State:
        hashed = _hashes(rows, self.column)
        present = ~np.isnan(hashed)
        return _sets(groups.of_row[present], hashed[present], len(groups))

    def combine(self, state: State, groups: ByPerson) -> State:
        sets = whole(state[0])
        owners = groups.of_row.repeat(np.asarray(sets.value_lengths()))
        return _sets(owners, np.asarray(sets.flatten()), len(groups))

    def finish(self, state: State) -> Sequence[Any]:
        return [np.asarray(whole(state[0]).value_lengths(), np.float64)]


@dataclass(frozen=True)
class CountValues(Combiner):
    """The share of a person's rows that has each of the codes from 0 to `values` - 1."""

    column: str
    values: int

    def of(self, rows: pa.Table, groups: ByPerson) -> State:
        cells = np.asarray(rows[self.column], np.intp) * len(groups) + groups.of_row
        counts = np.zeros(self.values * len(groups), groups.sizes.dtype)
        np.add.at(counts, cells, counts.dtype.type(1))
        return list(counts.reshape(self.values, -1))

    def combine(self, state: State, groups: ByPerson) -> State:
        return [groups.count(np.asarray(counts)) for counts in state]

    def finish(self, state: State) -> Sequence[Any]:
        counts = np.column_stack([np.asarray(each, np.float64) for each in state])
        return [counts / counts.sum(axis=1, keepdims=True)]


def _hashes(rows: pa.Table, name: str) -> Array:
    """Floats that are equal where the values are, and NaN where a value is missing."""
    column = rows[name]
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return np.asarray(column, np.float64)
    if pa.types.is_timestamp(column.type):
        return np.asarray(column.cast(pa.int64()), np.float64)
    hashed = (row_hashes(rows, [name]) >> np.uint64(11)).astype(np.float64)
    return np.where(np.asarray(column.is_null()), np.nan, hashed)


def _sets(owners: Array, values: Array, people: int) -> State:
    order = np.lexsort([values, owners])
    owners, values = owners[order], values[order]
    new = np.append(True, (owners[1:] != owners[:-1]) | (values[1:] != values[:-1]))[: len(order)]
    owners, values = owners[new], values[new]
    few = np.arange(len(owners)) - owners.searchsorted(owners) < MOST_DISTINCT
    offsets = owners[few].searchsorted(np.arange(people + 1))
    return [pa.LargeListArray.from_arrays(offsets, values[few])]
