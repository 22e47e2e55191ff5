"""One pass over all rows: each column's moments or counts, and a digest of the content."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_digest

from ppdm_dask.arrow import coded, stacker
from ppdm_dask.columns.kinds import Category, Kind, Number
from ppdm_dask.columns.kinds.number import LARGEST
from ppdm_dask.columns.sketches import Commonest
from ppdm_dask.columns.values import as_text, count_missing, family_of, numbers
from ppdm_dask.errors import ColumnError
from ppdm_dask.keys.hashing import row_hashes
from ppdm_dask.linalg.qr import RFactor
from ppdm_dask.sources import Block
from ppdm_dask.summary import Array, Moments, merge, slabs


@dataclass(frozen=True, repr=False)
class Profile:
    rows: int
    moments: Moments | None  # Of the `numeric` columns, in their order.
    factor: RFactor | None  # Of the same columns, and over every row unless values are missing.
    missing: dict[str, int]
    unparsed: dict[str, int]
    clipped: dict[str, int]
    commonest: dict[str, Commonest]
    digests: dict[str, bytes]
    numeric: Sequence[str]

    def __add__(self, other: Profile) -> Profile:
        names = [field.name for field in fields(self) if field.name != "numeric"]
        sums = {name: merge([getattr(self, name), getattr(other, name)]) for name in names}
        sums["digests"] = {name: xxh3_128_digest(both) for name, both in sums["digests"].items()}
        return Profile(numeric=self.numeric, **sums)

    def moments_of(self, name: str) -> Moments:
        index = self.numeric.index(name)
        return Moments(*(values[index] for values in vars(self.moments).values()))

    def range_of(self, name: str) -> tuple[float, float]:
        moments = self.moments_of(name)
        return float(moments.low), float(moments.high)

    def shares_of(self, name: str, values: Sequence[str]) -> list[float]:
        """Of the rows with each of these texts, and last of all other rows."""
        counts = [self.commonest[name].counts[value] for value in values]
        return [count / self.rows for count in [*counts, self.rows - sum(counts)]]


def _each_alone(block: Block) -> Array:
    return block.positions.astype(np.uint64)


@dataclass(frozen=True, repr=False)
class Profiler:
    """Profiles one block. Every column that it reads has its missing values counted."""

    described: Sequence[Kind] = ()  # Numbers get moments, and categories get counts.
    digested: Sequence[str] = ()
    people: Callable[[Block], Array] = _each_alone  # Whose each row is.
    is_strict: bool = False  # Whether an infinite number is an error, and not just missing.
    with_factor: bool = False  # It saves `svd` and `pca` a pass.

    def __call__(self, block: Block) -> Profile:
        table, values, people = block.table, {}, cache(partial(self.people, block))
        missing, unparsed, clipped, commonest = {}, {}, {}, {}
        numeric = [kind for kind in self.described if isinstance(kind, Number)]
        for kind in numeric:
            values[kind.name] = kind.transform(kind.read(table[kind.name]))
            if kind.bounds:
                values[kind.name], clipped[kind.name] = kind.bounds.clip(values[kind.name])
        for category in (kind for kind in self.described if type(kind) is Category):
            text = category.read(table[category.name])
            commonest[category.name] = Commonest.of(*coded(pa.chunked_array([text])), people())
            missing[category.name] = text.null_count

        moments, factor = self._summarise(values, len(table)) if values else (None, None)
        if moments:
            missing |= dict(zip(values, (len(table) - moments.count).tolist(), strict=True))
        for kind in (kind for kind in numeric if missing[kind.name]):
            unparsed[kind.name] = kind.unparsed(table[kind.name])
            if self.is_strict and unparsed[kind.name]:
                _check_finite(kind, block)
        missing |= {n: count_missing(table[n]) for n in table.column_names if n not in missing}
        digests = {n: _digest(table, n) for n in table.column_names if n in self.digested}
        counts = missing, unparsed, clipped, commonest
        return Profile(len(table), moments, factor, *counts, digests, list(values))

    def _summarise(self, values: dict[str, Array], height: int) -> tuple[Moments, RFactor | None]:
        total: Any = None
        for slab in map(stacker(list(values.values())), slabs(height, len(values))):
            moments = Moments.of(slab)
            complete = moments.count.min() == len(slab)
            total = merge(
                [total, (moments, RFactor.of(slab) if self.with_factor and complete else None)]
            )
        return total[0], total[1]


def _check_finite(kind: Number, block: Block) -> None:
    values, _ = kind.as_written(block.table[kind.name])
    if len(rows := np.flatnonzero(np.abs(values) > LARGEST)):
        raise ColumnError(
            f"Column {kind.name!r} in {block.origin(block.positions[rows[0]])} holds an infinite "
            f"value, or one beyond {LARGEST:g}. Make it null, or --drop the column.",
            kind.name,
        )


def _digest(table: pa.Table, name: str) -> bytes:
    family = family_of(table[name].type)
    if family in ("number", "time"):
        parts = [numbers(table[name])]
    elif family == "text":
        entries, places = as_text(table[name])
        _, offsets, data = entries.buffers()
        edges = np.frombuffer(offsets or bytes(4), np.int32, len(entries) + 1, 4 * entries.offset)
        parts = [places, np.diff(edges), np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]]]
    else:
        parts = [row_hashes(table, [name])]
    return b"".join(xxh3_128_digest(np.ascontiguousarray(part).data) for part in parts)
