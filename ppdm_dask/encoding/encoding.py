"""From private columns to a matrix of numbers, the same way for every batch under one key."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from ppdm_dask.columns.kinds import Kind, Number, StoredKind, Style
from ppdm_dask.columns.kinds.kind import Categories, Encoder
from ppdm_dask.columns.kinds.number import Blank
from ppdm_dask.columns.roles import check_width
from ppdm_dask.summary import Array, slabs


class Encoding(BaseModel, frozen=True, defer_build=True):
    columns: list[StoredKind]  # Fitted.
    categories: Categories
    standardize: bool

    @classmethod
    def of(cls, kinds: list[Kind], style: Style) -> Encoding:
        encoding = cls(columns=kinds, categories=style.categories, standardize=style.standardize)
        check_width(len(encoding.names))
        return encoding

    @property
    def style(self) -> Style:
        return Style(self.categories, self.standardize)

    @property
    def sources(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def dtype(self) -> np.dtype:
        """Float32 holds z-scores well, but not a raw timestamp or account balance."""
        return np.dtype(np.float32 if self.standardize else np.float64)

    @cached_property
    def names(self) -> list[str]:
        """Of the encoded columns, in the matrix's order."""
        return [name for source in self.spans for name in self._names[source]]

    def in_file_order(self, names: list[str]) -> list[str]:
        """The names of released numbers, in the source's order if they are still the source's."""
        ours = [name for own in self._names.values() for name in own]
        return ours if names == self.names else names

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The encoded columns that each source column became.

        Numbers come first, then categories by name. Making a column a Hive partition moves it to
        the end of a table, and that must not change what LU or a rotation gives.
        """
        placed = sorted(self._parts, key=lambda c: () if isinstance(c, Number) else (c.name,))
        edges = pairwise(accumulate((len(self._names[c.name]) for c in placed), initial=0))
        return {column.name: slice(*edge) for column, edge in zip(placed, edges, strict=True)}

    @cached_property
    def units(self) -> tuple[Array, Array]:
        """The shift and scale of each encoded column: raw = shift + scale * encoded."""
        shift, scale = np.zeros(len(self.names)), np.ones(len(self.names))
        for column in self._parts:
            span = self.spans[column.name]
            shift[span], scale[span] = column.units(self.style)
        return shift, scale

    def standardized(self) -> Encoding:
        return Encoding(columns=self.columns, categories=self.categories, standardize=True)

    @property
    def bounded(self) -> list[Number]:
        return [kind for kind in self.columns if isinstance(kind, Number) and kind.bounds]

    def without(self, names: Collection[str]) -> Encoding:
        return Encoding.of([kind for kind in self.columns if kind.name not in names], self.style)

    def without_bounds(self, names: Collection[str]) -> Encoding:
        freed = {kind.name: kind.but(bounds=None) for kind in self.bounded if kind.name in names}
        return Encoding.of([freed.get(kind.name, kind) for kind in self.columns], self.style)

    def scales(self) -> dict[str, dict[str, Any]]:
        """For each encoded column, how it is turned back into real units. See docs/formats.md."""
        scales = {}
        for kind in self._parts:
            shifts, factors = (each[self.spans[kind.name]].tolist() for each in self.units)
            for name, shift, scale in zip(self._names[kind.name], shifts, factors, strict=True):
                scales[name] = {
                    "column": kind.of.name if isinstance(kind, Blank) else kind.name,
                    "kind": kind.kind,
                    "shift": shift,
                    "scale": scale,
                }
                scales[name] |= kind.model_dump(include={"unit"})
        return scales

    def encode(self, table: pa.Table) -> Array:
        """A column-major matrix."""
        return self._matrix(self._values(table), slice(0, len(table)))

    def slabs(self, table: pa.Table) -> Iterator[tuple[slice, Array]]:
        """The same in cache-sized pieces."""
        values = self._values(table)
        return ((rows, self._matrix(values, rows)) for rows in slabs(len(table), len(self.names)))

    def _values(self, table: pa.Table) -> dict[str, Array]:
        return {kind.name: kind.values(kind.column(table)) for kind in self._parts}

    @np.errstate(over="ignore")
    def _matrix(self, values: dict[str, Array], rows: slice) -> Array:
        columns, (shift, scale) = np.empty((len(self.names), rows.stop - rows.start)), self.units
        for name, span in self.spans.items():
            if name in self._encoders:
                self._encoders[name](values[name][rows], columns[span])
            else:
                np.subtract(values[name][rows], shift[span], out=columns[span.start])
                columns[span] *= 1 / scale[span]
        return columns.T

    @cached_property
    def _parts(self) -> list[Kind]:
        """The columns, each followed by the indicator of its blanks if it has one."""
        parts: list[Kind] = []
        for kind in self.columns:
            parts += (
                [kind, Blank.beside(kind)] if isinstance(kind, Number) and kind.blank else [kind]
            )
        return parts

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        return {column.name: column.names(self.style) for column in self._parts}

    @cached_property
    def _encoders(self) -> dict[str, Encoder]:
        """Of all but the numbers, which are only shifted and scaled."""
        others = (kind for kind in self._parts if not isinstance(kind, Number))
        return {kind.name: kind.encoder(self.style) for kind in others}
