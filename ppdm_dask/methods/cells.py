"""Cells: the rows that share a group and their kept values, and so look alike in the release."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ppdm_dask.summary import Array, merge

MOST_GROUPS = 2**12
MOST_CELLS = 1_000_000
_GROUP = np.uint64(MOST_GROUPS - 1)
_PERSON = np.uint64(2**40 - 1)  # Two people whose hashes agree this far only count as fewer.


def cell_ids(groups: Array, kept: Array) -> Array:
    """The hash of each row's kept values, with its group in the low bits."""
    return combination_of(kept) | groups.astype(np.uint64)


def combination_of(cells: Array) -> Array:
    return cells & ~_GROUP


def groups_of(cells: Array) -> Array:
    return (cells & _GROUP).astype(np.intp)


@dataclass(frozen=True, repr=False)
class Members:
    """Up to `most` different people of each cell: enough to tell whether it has that many."""

    cells: Array
    people: Array  # Hashes.
    most: int

    def compact(self) -> "Members":
        ids, cell = np.unique(self.cells, return_inverse=True)
        bits = np.uint64(64 - len(ids).bit_length())  # One sort of (cell, person) in 64 bits.
        pairs = np.sort(cell.astype(np.uint64) << bits | self.people & _PERSON)
        pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])]
        cell = (pairs >> bits).astype(np.intp)
        first = np.arange(len(pairs)) - cell.searchsorted(np.arange(len(ids)))[cell] < self.most
        return Members(ids[cell[first]], pairs[first] & _PERSON, self.most)

    def __add__(self, other: "Members") -> "Members":
        both = np.append(self.cells, other.cells), np.append(self.people, other.people)
        return Members(*both, self.most).compact()


@dataclass(frozen=True, repr=False)
class Counts:
    """Rows for each id. Past `MOST_CELLS` ids it gives up, so memory stays bounded."""

    ids: Array
    rows: Array
    members: Members | None = None  # Only where one person may have several rows.
    overflowed: bool = False

    @classmethod
    def of(cls, ids: Array, members: Members | None = None) -> "Counts":
        return cls(*np.unique(ids, return_counts=True), members and members.compact())

    def __add__(self, other: "Counts") -> "Counts":
        ids, rows = _totals(np.append(self.ids, other.ids), np.append(self.rows, other.rows))
        if self.overflowed or other.overflowed or len(ids) > MOST_CELLS:
            return Counts(ids[:0].copy(), rows[:0].copy(), overflowed=True)
        return Counts(ids, rows, merge([self.members, other.members]))

    def renamed(self, rename: Callable[[Array], Array]) -> "Counts":
        members = self.members and replace(self.members, cells=rename(self.members.cells)).compact()
        return Counts(*_totals(rename(self.ids), self.rows), members, self.overflowed)

    @property
    def sizes(self) -> Array:
        """Each cell's rows; but its people, where those are known to be too few."""
        if self.members is None:
            return self.rows
        people = np.bincount(self.ids.searchsorted(self.members.cells))
        return np.where(people < self.members.most, people, self.rows)

    @property
    def additive_sizes(self) -> Array:
        """The same, but whoever is in several thin cells of one combination counts only once."""
        sizes = self.sizes
        if self.members is None:
            return sizes
        cell, most = self.ids.searchsorted(self.members.cells), self.members.most
        thin = sizes[cell] < most
        seen = (combination_of(self.members.cells) ^ self.members.people)[thin]
        once = np.bincount(cell[thin][np.unique(seen, return_index=True)[1]], minlength=len(sizes))
        return np.where(sizes < most, np.maximum(once, 0.1 / MOST_GROUPS), sizes)  # Never empty.

    @property
    def smallest(self) -> int:
        """What couldn't be counted is taken to hold someone alone."""
        return 1 if self.overflowed else int(self.sizes.min())


def _totals(ids: Array, rows: Array) -> tuple[Array, Array]:
    distinct, places = np.unique(ids, return_inverse=True)
    return distinct, np.bincount(places, rows).astype(np.int64)
