"""The first pass: what each column holds, a sample of rows, and a digest of the content."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_digest

from ppdm_dask.arrow import coded, plain, whole
from ppdm_dask.columns.kinds import kind_of, numbers
from ppdm_dask.columns.sketches import Commonest, Distinct
from ppdm_dask.columns.wild import Fence
from ppdm_dask.errors import InputError
from ppdm_dask.keys.hashing import hashes, row_hashes
from ppdm_dask.sources import Block
from ppdm_dask.summary import Array, Moments, Summary, merge, slabs

LARGEST_VALUE = 1e100  # Squares of anything larger overflow when they are added up.


@dataclass(frozen=True, repr=False)
class Profile:
    rows: int
    numeric: Sequence[str]
    moments: Moments | None  # Of the `numeric` columns, in their order.
    extra: Summary | None  # Of the same columns, and over every row unless values are missing.
    missing: dict[str, int]
    clipped: dict[str, int]
    distinct: dict[str, Distinct]
    commonest: dict[str, Commonest]
    digests: dict[str, bytes]
    sampled: list[pa.Table]

    def __add__(self, other: "Profile") -> "Profile":
        names = [name for name in vars(self) if name != "numeric"]
        sums = {name: merge([getattr(self, name), getattr(other, name)]) for name in names}
        sums["digests"] = {name: xxh3_128_digest(both) for name, both in sums["digests"].items()}
        return Profile(numeric=self.numeric, **sums)

    @cached_property
    def sample(self) -> pa.Table:
        self.sampled[:] = [pa.concat_tables(self.sampled).combine_chunks()]
        return self.sampled[0]

    def moments_of(self, name: str) -> Moments:
        index = self.numeric.index(name)
        return Moments(*(values[index] for values in vars(self.moments).values()))

    def rows_with(self, name: str, values: Sequence[str]) -> list[int]:
        """For each of these texts. A column with no values in this batch has none of them."""
        seen = self.commonest[name].counts if name in self.commonest else {}
        return [seen.get(value, 0) for value in values]

    def range_of(self, name: str) -> tuple[float, float]:
        moments = self.moments_of(name)
        return float(moments.low), float(moments.high)

    def is_unbounded(self, name: str) -> bool:
        return max(map(abs, self.range_of(name))) > LARGEST_VALUE

    def rows_per_value(self, name: str) -> float:
        present = self.rows - self.missing[name]
        return max(present / max(self.distinct[name].count, 1), 1.0)


@dataclass(frozen=True, repr=False)
class Profiler:
    """Profiles one block."""

    described: Sequence[str]  # Numbers get moments, and text gets counts.
    counted: Sequence[str] = ()  # These get a count of distinct values, whatever their type.
    copied: Sequence[str] = ()  # These are only sampled and digested.
    others: Sequence[str] = ()  # These only have their missing values counted.
    strict: bool = True  # Whether an infinite value is an error.
    positions: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    fences: Mapping[str, Fence] = field(default_factory=dict)
    extra: type[Summary] | None = None  # A step's summary, made here to save that step a pass.

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.described, *self.counted, *self.copied, *self.others]))

    def __call__(self, block: Block) -> Profile:
        table = block.table
        text = [name for name in self.described if kind_of(table[name].type) == "category"]
        values = {name: numbers(table[name]) for name in self.described if name not in text}
        digests = {name: _digest(column) for name, column in values.items()}
        missing = {name: _count_missing(table[name]) for name in self.columns if name not in values}
        distinct, commonest, clipped = {}, {}, {}

        for name in dict.fromkeys([*text, *self.counted]):
            if kind_of(table[name].type) == "category":
                entries, places = coded(table[name])
                hashed, counts = hashes(entries), np.bincount(places, minlength=len(entries) + 1)
                distinct[name] = Distinct.of(hashed[counts[:-1] > 0])
                digests[name] = _digest(np.append(hashed, np.uint64(0))[places])
                if name in text:
                    commonest[name] = Commonest.of(name, entries, counts[:-1])
            else:
                hashed = hashes(whole(table[name]).drop_null())
                distinct[name] = Distinct.of(hashed)
                digests.setdefault(name, _digest(hashed))
        for name in self.copied:
            if name not in digests:
                digests[name] = _digest(row_hashes(table, [name]))
        for name, fence in self.fences.items():
            values[name], clipped[name] = fence.clip(values[name])

        moments, extra = self._summarise(values, block) if values else (None, None)
        if moments:
            missing |= dict(zip(values, (len(table) - moments.count).tolist(), strict=True))
        sampled = [plain(table.take(block.local(self.positions)))]
        return Profile(
            len(table),
            list(values),
            moments,
            extra,
            missing=missing,
            clipped=clipped,
            distinct=distinct,
            commonest=commonest,
            digests=digests,
            sampled=sampled,
        )

    def _summarise(self, values: dict[str, Array], block: Block) -> tuple[Moments, Summary | None]:
        total: Any = None
        for rows in slabs(len(block.table), len(values)):
            slab = np.stack([column[rows] for column in values.values()], dtype=np.float64).T
            moments = Moments.of(slab)
            if self.strict and (np.fmax(-moments.low, moments.high) > LARGEST_VALUE).any():
                row, column = np.argwhere(np.abs(slab) > LARGEST_VALUE)[0]
                file = block.origin(block.positions[rows.start + row])
                raise InputError(
                    f"Column {list(values)[column]!r} in {file} holds "
                    f"an infinite value, or one beyond {LARGEST_VALUE:g}. Make it null, or --drop "
                    "the column."
                )
            complete = moments.count.min() == len(slab)
            total = merge(
                [total, (moments, self.extra.of(slab) if self.extra and complete else None)]
            )
        return total[0], total[1]


def _digest(values: Array) -> bytes:
    return xxh3_128_digest(np.ascontiguousarray(values).data)


def _count_missing(column: pa.ChunkedArray) -> int:
    if pa.types.is_floating(column.type):
        return int(np.isnan(numbers(column)).sum())
    return int(column.null_count)
