"""From private columns to a matrix of numbers, the same way for every batch under one key."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from ppdm_dask.arrow import coded
from ppdm_dask.columns.kinds import kind_of, numbers
from ppdm_dask.columns.profile import Profile
from ppdm_dask.columns.wild import Fence
from ppdm_dask.errors import InputError
from ppdm_dask.summary import Array, slabs

FEWEST_ROWS_TO_NAME = 20
MOST_NAMED = {"onehot": 31, "ordinal": 1000}
MAX_WIDTH = 2_000

Categories = Literal["onehot", "ordinal"]


class Number(BaseModel, frozen=True, defer_build=True):
    name: str
    kind: Literal["number", "time"]
    mean: float  # Also stands in for missing values.
    deviation: float  # After filling; 1 for a constant column.
    fence: Fence | None = None

    @classmethod
    def fit(cls, name: str, profile: Profile, fence: Fence | None) -> "Number":
        moments = profile.moments_of(name)
        varies = moments.deviation > 0
        return cls(
            name=name,
            kind="time" if kind_of(profile.sample[name].type) == "time" else "number",
            mean=float(moments.mean if varies else np.nan_to_num(moments.low)),
            deviation=float(np.sqrt(moments.squares / profile.rows)) if varies else 1.0,
            fence=fence,
        )

    def read(self, column: pa.ChunkedArray) -> Array:
        values = numbers(column)
        if values.dtype.kind == "f" and np.isnan(values).any():
            values = np.where(np.isnan(values), self.mean, values)
        return self.fence.clip(values)[0] if self.fence else values

    def drift(self, profile: Profile) -> float:
        """How far a batch's mean, after filling, lies from ours, in our standard deviations."""
        moments = profile.moments_of(self.name)
        moved = abs(moments.mean - self.mean) * moments.count / profile.rows
        return float(moved / self.deviation)


class Category(BaseModel, frozen=True, defer_build=True):
    name: str
    kind: Literal["category"] = "category"
    values: list[str]  # In code-point order.
    shares: list[float]  # Of each value, then of the pool: rare, missing and unseen values.

    @classmethod
    def fit(cls, name: str, profile: Profile, most: int) -> "Category":
        ranked = profile.commonest[name].ranked()[:most]
        values = sorted(value for value, count in ranked if count >= FEWEST_ROWS_TO_NAME)
        return cls(name=name, values=values, shares=_shares(name, values, profile))

    def read(self, column: pa.ChunkedArray) -> Array:
        """Each row's place in `shares`."""
        import pyarrow.compute as pc

        entries, places = coded(column.cast(pa.string()) if column.type == pa.null() else column)
        pool = len(self.values)
        known = pc.index_in(entries, pa.array(self.values, entries.type)).fill_null(pool)
        return np.append(known.to_numpy(), [pool]).astype(np.int16)[places]

    def drift(self, profile: Profile) -> float:
        moved = np.subtract(_shares(self.name, self.values, profile), self.shares)
        return float(
            np.linalg.norm(moved) / (np.sqrt(max(1 - np.sum(np.square(self.shares)), 0)) or 1)
        )

    def names(self, categories: Categories) -> list[str]:
        if categories == "ordinal":
            return [self.name]
        pool = "(other)"
        while pool in self.values:
            pool = f"({pool})"
        values = [*self.values, pool] if self.shares[-1] else self.values
        return [f"{self.name}={value}" for value in values]

    def points(self, categories: Categories, standardize: bool) -> Array:
        """Where each category lands, one to a column. Standardised, their total variance is 1."""
        places = len(self.shares)
        if categories == "ordinal":
            points = np.arange(places, dtype=np.float64)[None]
        else:
            points = np.eye(len(self.names(categories)), places)
        if not standardize:
            return points
        centred = points - (points @ self.shares)[:, None]
        return np.asarray(centred / (np.sqrt((centred**2 @ self.shares).sum()) or 1))


def _shares(name: str, values: Sequence[str], profile: Profile) -> list[float]:
    counts = profile.rows_with(name, values)
    return [count / profile.rows for count in [*counts, profile.rows - sum(counts)]]


class Encoding(BaseModel, frozen=True, defer_build=True):
    columns: list[Number | Category]
    categories: Categories
    standardize: bool

    @classmethod
    def fit(
        cls,
        names: Sequence[str],
        profile: Profile,
        categories: Categories,
        standardize: bool,
        fences: Mapping[str, Fence],
    ) -> "Encoding":
        columns = [
            Category.fit(name, profile, MOST_NAMED[categories])
            if name in profile.commonest
            else Number.fit(name, profile, fences.get(name))
            for name in names
        ]
        if all(isinstance(column, Category) and not column.values for column in columns):
            raise InputError(
                f"Nothing would be released: the private columns are text in which no value has "
                f"{FEWEST_ROWS_TO_NAME} rows. If they hold numbers, cast them to a numeric type."
            )
        encoding = cls(columns=columns, categories=categories, standardize=standardize)
        check_width(len(encoding.names))
        return encoding

    @property
    def sources(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def fences(self) -> dict[str, Fence]:
        return {c.name: c.fence for c in self.columns if isinstance(c, Number) and c.fence}

    @property
    def names(self) -> list[str]:
        """Of the encoded columns, in the matrix's order."""
        return [name for source in self.spans for name in self._names[source]]

    @property
    def names_in_source_order(self) -> list[str]:
        return [name for names in self._names.values() for name in names]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The encoded columns that each source column became.

        Numbers come first, then categories by name. Making a column a Hive partition moves it to
        the end of a table, and that must not change what LU or a rotation gives.
        """
        placed = sorted(self.columns, key=lambda c: (c.name,) if isinstance(c, Category) else ())
        edges = pairwise(accumulate((len(self._names[c.name]) for c in placed), initial=0))
        return {column.name: slice(*edge) for column, edge in zip(placed, edges, strict=True)}

    @cached_property
    def units(self) -> tuple[Array, Array]:
        """The shift and scale of each encoded column: raw = shift + scale * encoded."""
        shift, scale = np.zeros(len(self.names)), np.ones(len(self.names))
        for column in self.columns:
            span = self.spans[column.name]
            if self.standardize and isinstance(column, Number):
                shift[span], scale[span] = column.mean, column.deviation
        return shift, scale

    def slabs(self, table: pa.Table) -> Iterator[tuple[slice, Array]]:
        """The table's rows, encoded, in cache-sized and column-major pieces."""
        values = [column.read(table[column.name]) for column in self.columns]
        spans = [self.spans[name] for name in self.sources]
        shift, scale = self.units
        for rows in slabs(len(table), len(shift)):
            slab = np.empty((len(shift), rows.stop - rows.start))
            for column, span, points in zip(values, spans, self._points, strict=True):
                if points is None:
                    np.subtract(column[rows], shift[span.start], out=slab[span.start])
                else:
                    points.take(column[rows], axis=1, out=slab[span], mode="clip")
            slab *= 1 / scale[:, None]
            yield rows, slab.T

    def encode(self, table: pa.Table) -> Array:
        matrix = np.empty((len(table), len(self.names)), order="F")
        for rows, slab in self.slabs(table):
            matrix[rows] = slab
        return matrix

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        style = self.categories
        return {
            c.name: c.names(style) if isinstance(c, Category) else [c.name] for c in self.columns
        }

    @cached_property
    def _points(self) -> list[Array | None]:
        style = (self.categories, self.standardize)
        return [c.points(*style) if isinstance(c, Category) else None for c in self.columns]


def check_width(width: int) -> None:
    if width > MAX_WIDTH:
        raise InputError(
            f"The private columns make {width:,} numbers a row; the limit is {MAX_WIDTH:,}. "
            "Choose fewer with --private or --drop, or use --categories ordinal."
        )
