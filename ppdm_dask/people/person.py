"""The unit of privacy, and a count of the people in a table."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppdm_dask.arrow import coded, whole
from ppdm_dask.columns.sketches import Distinct
from ppdm_dask.keys.cmac import cmac
from ppdm_dask.keys.hashing import as_bytes, folded, mix, position_hashes
from ppdm_dask.keys.secret import Secret
from ppdm_dask.sources import Block, Table
from ppdm_dask.summary import Array, merge

PLACEHOLDER_SHARE = 0.05  # Of all rows. An id with more, among many people, is hardly a person.
ROWS_GLANCED_AT = 2_000  # In each block, to find such an id.


@dataclass(frozen=True, repr=False)
class Person:
    """Rows that agree in `columns` are one person's. With no columns, each row is a person."""

    columns: tuple[str, ...]
    secret: Secret
    as_text: bool = False  # Slower, but 7 is then the same person as "7" in a joined table.
    folds: bool = True  # Whether padding, and an address's capitals, make no difference.

    def __str__(self) -> str:
        return ",".join(self.columns)

    def salted(self, secret: Secret) -> Person:
        """The same people, with hashes that are unrelated to ours."""
        return replace(self, secret=secret)

    def hashes(self, block: Block) -> Array:
        """64 bits for each row's person. A row with no id is a person of its own."""
        if not self.columns:
            return position_hashes(block.positions, self.secret.derive("rows"))
        hashed, known = self.identify(block.table)
        if known is not None:
            hashed[~known] = position_hashes(block.positions[~known], self.secret.derive("rows"))
        return hashed

    def identify(self, table: pa.Table) -> tuple[Array, Array | None]:
        """The hash of each row's id, and which rows have one, or None if all have."""
        parts, knowns = zip(*(self._of_column(table[name]) for name in self.columns), strict=True)
        hashed = reduce(lambda left, right: mix(mix(left) ^ right), parts)
        if any(known is None for known in knowns):
            return hashed, None
        return hashed, np.logical_or.reduce(knowns)

    def _of_column(self, column: pa.ChunkedArray) -> tuple[Array, Array | None]:
        array = whole(column)
        if pa.types.is_integer(array.type) and not self.as_text:
            first, second = np.frombuffer(self.secret.derive("integers").value, np.uint64, 2)
            ids = (array.fill_null(0) if array.null_count else array).to_numpy()
            hashed = mix(np.add(ids, first, dtype=np.uint64, casting="unsafe"))
            hashed ^= second
            known = array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else None
        else:
            places = None
            if pa.types.is_dictionary(array.type):
                array, places = coded(column)
            spelled = folded(array) if self.folds else as_bytes(array)
            hashed = cmac(spelled, self.secret.derive("text").value)[:, 0].copy()
            known = ~_is_blank(array)
            if places is not None:
                hashed = np.append(hashed, np.uint64(0))[places]
                known = np.append(known, False)[places]
        if known is None or known.all():
            return hashed, None
        hashed[~known] = 0
        return hashed, known


def _is_blank(ids: pa.Array) -> Array:
    blank = ids.is_null(nan_is_null=True)
    if pa.types.is_string(ids.type):
        blank = pc.or_kleene(blank, pc.equal(pc.ascii_trim_whitespace(ids), ""))
    return np.asarray(blank.to_numpy(zero_copy_only=False))


@dataclass(frozen=True, repr=False)
class Census:
    """From a pass over the id columns alone."""

    rows: int
    anonymous: int = 0  # Rows with no id.
    lowest: Distinct | None = None  # The lowest hashes of ids. None if each row is a person.
    busiest: Counter[int] | None = None  # Roughly, the rows of the people who have very many.

    @classmethod
    def take(cls, table: Table, person: Person) -> Census:
        if not person.columns:
            return cls(table.count_rows())
        return table.reduce("Counting people", person.columns, partial(cls.of, person)) or cls(0)

    @classmethod
    def of(cls, person: Person, block: Block) -> Census:
        hashed, known = person.identify(block.table)
        ids = hashed if known is None else hashed[known]
        return cls(len(hashed), len(hashed) - len(ids), Distinct.of(ids), _busiest(ids))

    def __add__(self, other: Census) -> Census:
        busiest = ((self.busiest or Counter()) + (other.busiest or Counter())).most_common(100)
        anonymous, lowest = self.anonymous + other.anonymous, merge([self.lowest, other.lowest])
        return Census(self.rows + other.rows, anonymous, lowest, Counter(dict(busiest)))

    @property
    def people(self) -> int:
        """With each row that has no id. Beyond 16,000 it is an estimate, within about 1%."""
        return min(self.lowest.count + self.anonymous, self.rows) if self.lowest else self.rows

    @property
    def identified(self) -> int:
        """The people who have an id."""
        return max(self.people - self.anonymous, 0)

    @property
    def rows_per_person(self) -> float:
        """1 unless the difference is beyond the error of the estimate."""
        ratio = self.rows / max(self.people, 1)
        return ratio if ratio > 1.03 or (self.lowest and self.lowest.is_exact) else 1.0

    @property
    def rows_per_id(self) -> float:
        return (self.rows - self.anonymous) / max(self.identified, 1)

    @property
    def placeholder_rows(self) -> int:
        """Roughly, the rows of ids such as 0 or "guest", which stand for many people."""
        least = max(PLACEHOLDER_SHARE * self.rows, 20 * self.rows_per_person)
        return sum(rows for rows in (self.busiest or {}).values() if rows > least)


def _busiest(people: Array) -> Counter[int]:
    step = len(people) // ROWS_GLANCED_AT | 1
    hashed, counts = np.unique_counts(people[::step])
    busy = (counts > counts.sum() / 100) & (counts > 1)
    return Counter(dict(zip(hashed[busy].tolist(), (counts[busy] * step).tolist(), strict=True)))
