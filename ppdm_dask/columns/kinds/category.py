"""A category, one-hot or as its rank, and how a person's rows divide among its values."""

from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ppdm_dask.arrow import whole
from ppdm_dask.columns.kinds.kind import Encoder, Kind, Style
from ppdm_dask.columns.values import as_text, family_of
from ppdm_dask.shapes import respelled
from ppdm_dask.summary import Array
from ppdm_dask.text import matches

MOST_NAMED = {"onehot": 31, "ordinal": 1000}


class Category(Kind, frozen=True):
    kind: str = "category"
    named: list[str] = Field(default=[])  # In code-point order.
    # Of each named value, and then of the pool of rare, missing and unseen ones.
    shares: list[float] = Field(default=[1.0])

    def accepts(self, declared: pa.DataType) -> bool:
        return family_of(declared) != "other"

    def read(self, column: pa.ChunkedArray) -> pa.DictionaryArray:
        entries, places = self._as_text(column)
        trimmed = pc.utf8_trim_whitespace(entries)
        absent = pc.and_not(
            pc.is_in(trimmed, pa.array(["", *self.missing])),
            pc.is_in(entries, pa.array(self.named, pa.string())),
        )
        mask = np.append(absent.to_numpy(zero_copy_only=False), True)[places]
        indices = pa.array(places.astype(np.int32, copy=False), mask=mask if mask.any() else None)
        return pa.DictionaryArray.from_arrays(indices, entries, safe=False)

    def values(self, column: pa.ChunkedArray) -> Array:
        """Each row's place in `shares`."""
        entries, places = self._as_text(column)
        pool = len(self.named)
        known = pc.index_in(entries, pa.array(self.named, pa.string())).fill_null(pool)
        return np.append(known.to_numpy(), [pool]).astype(np.int16)[places]

    @property
    def varies(self) -> bool:
        return sum(share > 0 for share in self.shares) > 1

    def names(self, style: Style) -> list[str]:
        if style.categories == "ordinal":
            return [self.name]
        pool = "(other)"
        while pool in self.named:
            pool = f"({pool})"
        values = [*self.named, pool] if self.shares[-1] else self.named
        return [f"{self.name}={value}" for value in values]

    def points(self, style: Style) -> Array:
        """Where each value lands, one to a column. Standardised, their total variance is 1."""
        shift, scale = self.units(style)
        return np.asarray((self._indicators(style) - shift[:, None]) / scale[:, None])

    def encoder(self, style: Style) -> Encoder:
        return partial(_encode, self.points(style))

    def units(self, style: Style) -> tuple[Array, Array]:
        indicators = self._indicators(style)
        shift, scale = np.zeros(len(indicators)), 1.0
        if style.standardize:
            shift = indicators @ self.shares
            scale = np.sqrt(((indicators - shift[:, None]) ** 2 @ self.shares).sum()) or 1.0
        return shift, np.full(len(shift), scale / self.weight)

    def _as_text(self, column: pa.ChunkedArray) -> tuple[pa.Array, Array]:
        """A named number or boolean is itself in any batch, however a CSV spells it."""
        entries, places = as_text(column)
        named = pa.array(self.named, pa.string())
        if not matches(named, r"^(-?\d[\d.,]*|(?i:true|false))$").any():
            return entries, places
        alike = named.take(pc.index_in(respelled(entries), respelled(named)))
        own = pc.if_else(pc.is_in(entries, named), entries, pc.coalesce(alike, entries))
        merged = own.dictionary_encode()
        return merged.dictionary, np.append(merged.indices, [len(merged.dictionary)])[places]

    def _indicators(self, style: Style) -> Array:
        if style.categories == "ordinal":
            return np.arange(len(self.shares), dtype=np.float64)[None]
        return np.eye(len(self.names(style)), len(self.shares))


def _encode(points: Array, places: Array, out: Array) -> None:
    points.take(places, axis=1, out=out, mode="clip")


class Shares(Category, frozen=True):
    """Only a summary makes these. They are encoded as the mean of a person's one-hot rows."""

    kind: str = "shares"

    parameters: ClassVar[tuple[str, ...]] = ("weight",)

    @property
    def parts(self) -> list[str]:
        """In a released table, each share is a column of its own."""
        return self.names(Style("onehot", True))

    def split(self, table: pa.Table) -> pa.Table:
        for name, shares in zip(self.parts, self.read(table[self.name]).T, strict=False):
            table = table.append_column(name, pa.array(shares))
        return table.drop_columns(self.name)

    def column(self, table: pa.Table) -> pa.ChunkedArray:
        if self.name in table.column_names:
            return table[self.name]
        shares = np.zeros((len(table), len(self.shares)))
        for at, name in enumerate(self.parts):
            shares[:, at] = table[name].to_numpy()
        return pa.chunked_array(
            [pa.FixedSizeListArray.from_arrays(shares.ravel(), len(self.shares))]
        )

    def accepts(self, declared: pa.DataType) -> bool:
        return bool(pa.types.is_fixed_size_list(declared))

    def read(self, column: pa.ChunkedArray) -> Array:
        """A row for each person, and a column for each named value and the pool."""
        return np.asarray(whole(column).flatten()).reshape(-1, len(self.shares))

    def values(self, column: pa.ChunkedArray) -> Array:
        shares = self.read(column)
        return np.where(np.isnan(shares), self.shares, shares)

    def names(self, style: Style) -> list[str]:
        return super().names(style._replace(categories="onehot"))

    def encoder(self, style: Style) -> Encoder:
        return partial(_mix, self.points(style))

    def _indicators(self, style: Style) -> Array:
        return super()._indicators(style._replace(categories="onehot"))


def _mix(points: Array, shares: Array, out: Array) -> None:
    np.matmul(points, shares.T, out=out)
