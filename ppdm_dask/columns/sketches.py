"""Counts of a column's values in bounded memory."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ppdm_dask.errors import InputError
from ppdm_dask.summary import Array

SMALLEST_HASHES = 2**14
COMMONEST_VALUES = 2**12


@dataclass(frozen=True, repr=False)
class Distinct:
    """The k smallest hashes: an exact count up to k values, and within about 1% beyond."""

    smallest: Array

    @classmethod
    def of(cls, hashes: Array) -> "Distinct":
        ordered = np.sort(hashes)
        first = np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]
        return cls(ordered[first][:SMALLEST_HASHES].copy())

    def __add__(self, other: "Distinct") -> "Distinct":
        return Distinct.of(np.concatenate([self.smallest, other.smallest]))

    @property
    def count(self) -> int:
        if len(self.smallest) < SMALLEST_HASHES:
            return len(self.smallest)
        return round((SMALLEST_HASHES - 1) * 2**64 / int(self.smallest[-1]))


@dataclass(frozen=True, repr=False)
class Commonest:
    """Counts of the commonest texts. Exact up to the limit on values, and never too high."""

    counts: Counter[str]

    @classmethod
    def of(cls, name: str, values: pa.Array, counts: Array) -> "Commonest":
        top = np.argsort(-counts, kind="stable")[:COMMONEST_VALUES]
        top = top[counts[top] > 0]
        try:
            texts = values.take(top).to_pylist()
        except UnicodeDecodeError:
            raise InputError(
                f"Column {name!r} holds text that isn't UTF-8. Rewrite it, or --drop it."
            ) from None
        return cls(Counter(dict(zip(texts, counts[top].tolist(), strict=True))))

    def __add__(self, other: "Commonest") -> "Commonest":
        return Commonest(Counter(dict((self.counts + other.counts).most_common(COMMONEST_VALUES))))

    def ranked(self) -> list[tuple[str, int]]:
        """Commonest first, and alphabetical among equals, so that row order doesn't matter."""
        return sorted(self.counts.items(), key=lambda entry: (-entry[1], entry[0]))
