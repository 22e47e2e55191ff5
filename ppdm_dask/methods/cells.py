"""Cells: the rows that share a group and their kept values, and so look alike in the release."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ppdm_dask.columns.sketches import Members
from ppdm_dask.linalg.geometry import squared_distances
from ppdm_dask.summary import Array, merge

MOST_GROUPS = 2**12
MOST_CELLS = 1_000_000
_GROUP = np.uint64(MOST_GROUPS - 1)

COMBINATIONS_AT_ONCE = 1_000


def cell_ids(groups: Array, kept: Array) -> Array:
    """The hash of each row's kept values, with its group in the low bits."""
    return combination_of(kept) | groups.astype(np.uint64)


def combination_of(cells: Array) -> Array:
    return cells & ~_GROUP


def groups_of(cells: Array) -> Array:
    return (cells & _GROUP).astype(np.intp)


@dataclass(frozen=True, repr=False)
class Counts:
    """People for each id. Past `MOST_CELLS` ids it gives up, so memory stays bounded."""

    ids: Array
    rows: Array
    members: Members | None = None  # None if each row is a person.
    overflowed: bool = False

    @classmethod
    def of(cls, ids: Array, people: Array | None = None, most: int = 0) -> Counts:
        """With `people`, the hashes of the rows' persons, it counts up to `most` for each id."""
        members = None if people is None else Members.of(ids, people, most)
        return cls(*np.unique(ids, return_counts=True), members)

    def __add__(self, other: Counts) -> Counts:
        ids, rows = _totals(np.append(self.ids, other.ids), np.append(self.rows, other.rows))
        if self.overflowed or other.overflowed or len(ids) > MOST_CELLS:
            return Counts(ids[:0].copy(), rows[:0].copy(), overflowed=True)
        return Counts(ids, rows, merge([self.members, other.members]))

    def renamed(self, rename: Callable[[Array], Array]) -> Counts:
        old = self.members
        members = old and Members.of(rename(old.cells), old.people, old.most)
        return Counts(*_totals(rename(self.ids), self.rows), members, self.overflowed)

    @property
    def sizes(self) -> Array:
        """The people that each cell is known to have."""
        return self.rows if self.members is None else self.members.count(self.ids)

    def additive_sizes(self, size: int) -> Array:
        """The same, but whoever is in several cells of under `size` is counted in only one.

        Thin cells are merged until their sizes add up to `size`, and one person with a row in
        each of them must not fill the merged cell alone.
        """
        sizes = self.sizes
        if self.members is None:
            return sizes
        cell = self.ids.searchsorted(self.members.cells)
        thin = sizes[cell] < size
        seen = (combination_of(self.members.cells) ^ self.members.people)[thin]
        once = np.bincount(cell[thin][np.unique(seen, return_index=True)[1]], minlength=len(sizes))
        return np.where(sizes < size, np.maximum(once, 0.1 / MOST_GROUPS), sizes)  # Never empty.

    @property
    def smallest(self) -> int:
        """What couldn't be counted is taken to hold someone alone."""
        return 1 if self.overflowed else int(self.sizes.min())


def _totals(ids: Array, rows: Array) -> tuple[Array, Array]:
    distinct, places = np.unique(ids, return_inverse=True)
    return distinct, np.bincount(places, rows).astype(np.int64)


@dataclass(frozen=True, repr=False)
class Moves:
    """The thin cells, sorted, and the neighbouring group that each one joins."""

    ids: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    groups: Array = field(default_factory=lambda: np.zeros(0, np.intp))

    @classmethod
    def filling(cls, cells: Counts, centres: Array, size: int) -> Moves:
        """Within each combination of kept values that has `size` people, leave no cell thin."""
        if cells.overflowed:
            return cls()
        combination = np.unique(combination_of(cells.ids), return_inverse=True)[1]
        groups, sizes = groups_of(cells.ids), cells.additive_sizes(size)
        fillable = np.bincount(combination, sizes) >= size
        chosen = np.flatnonzero(fillable & (np.bincount(combination, sizes < size) > 0))
        centred = centres - centres.mean(axis=0)
        distances, targets = squared_distances(centred, centred), groups.copy()
        for start in range(0, len(chosen), COMBINATIONS_AT_ONCE):
            some = chosen[start : start + COMBINATIONS_AT_ONCE]
            at = np.flatnonzero(np.isin(combination, some))
            place = some.searchsorted(combination[at]), groups[at]
            table = np.zeros((len(some), len(centres)))
            table[place] = sizes[at]
            targets[at] = _fill(table, distances, size)[place]
        moved = targets != groups
        return cls(cells.ids[moved], targets[moved])

    def destinations(self, cells: Array) -> Array:
        """The cell that each of these ends up in."""
        if not len(self.ids):
            return cells
        at = self.ids.searchsorted(cells).clip(max=len(self.ids) - 1)
        return np.where(self.ids[at] == cells, cell_ids(self.groups[at], cells), cells)


def _fill(counts: Array, distances: Array, size: int) -> Array:
    """For each row of `counts` (combinations by groups), the full cell that each cell joins.

    The thinnest cell joins its nearest neighbour until none is thin. Thin cells may thus fill
    each other, where sending them all to the few full ones would erase the clusters.
    """
    target = np.tile(np.arange(counts.shape[1]), (len(counts), 1))
    while True:
        thin = (counts > 0) & (counts < size)
        rows = np.flatnonzero(thin.any(axis=1))
        if not len(rows):
            return target
        source = np.where(thin[rows], counts[rows], size).argmin(axis=1)
        moving, counts[rows, source] = counts[rows, source], 0
        joined = np.where(counts[rows] > 0, distances[source], np.inf).argmin(axis=1)
        counts[rows, joined] += moving
        target[rows] = np.where(target[rows] == source[:, None], joined[:, None], target[rows])
