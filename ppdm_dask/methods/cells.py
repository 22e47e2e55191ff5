"""Cells: the rows that share a group and their kept values, and so look alike in the release."""

from dataclasses import dataclass, field

import numpy as np

from ppdm_dask.linalg.geometry import squared_distances
from ppdm_dask.summary import Array

MOST_GROUPS = 2**12
MOST_CELLS = 1_000_000
COMBINATIONS_AT_ONCE = 1_000
_GROUP = np.uint64(MOST_GROUPS - 1)


def cell_ids(groups: Array, kept: Array) -> Array:
    """The hash of each row's kept values, with its group in the low bits."""
    return kept & ~_GROUP | groups.astype(np.uint64)


def groups_of(cells: Array) -> Array:
    return (cells & _GROUP).astype(np.intp)


@dataclass(frozen=True, repr=False)
class Counts:
    """Rows for each id. Past `MOST_CELLS` ids it gives up, so memory stays bounded."""

    ids: Array
    rows: Array
    overflowed: bool = False

    @classmethod
    def of(cls, ids: Array) -> "Counts":
        return cls(*np.unique(ids, return_counts=True))

    def __add__(self, other: "Counts") -> "Counts":
        ids, places = np.unique(np.concatenate([self.ids, other.ids]), return_inverse=True)
        if self.overflowed or other.overflowed or len(ids) > MOST_CELLS:
            return Counts(ids[:0].copy(), self.rows[:0].copy(), overflowed=True)
        rows = np.bincount(places, np.concatenate([self.rows, other.rows]))
        return Counts(ids, rows.astype(np.int64))

    @property
    def smallest(self) -> int:
        """What couldn't be counted is taken to hold someone alone."""
        return 1 if self.overflowed else int(self.rows.min())


@dataclass(frozen=True, repr=False)
class Moves:
    """The thin cells, sorted, and the group that each one joins."""

    ids: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    groups: Array = field(default_factory=lambda: np.zeros(0, np.intp))

    @classmethod
    def filling(cls, cells: Counts, centres: Array, size: int) -> "Moves":
        """Within each combination of kept values that has `size` rows, leave no cell thin."""
        if cells.overflowed:
            return cls()
        combination = np.unique(cells.ids & ~_GROUP, return_inverse=True)[1]
        groups = groups_of(cells.ids)
        fillable = np.bincount(combination, cells.rows) >= size
        chosen = np.flatnonzero(fillable & (np.bincount(combination, cells.rows < size) > 0))
        centred = centres - centres.mean(axis=0)
        distances, targets = squared_distances(centred, centred), groups.copy()
        for start in range(0, len(chosen), COMBINATIONS_AT_ONCE):
            some = chosen[start : start + COMBINATIONS_AT_ONCE]
            at = np.flatnonzero(np.isin(combination, some))
            place = some.searchsorted(combination[at]), groups[at]
            table = np.zeros((len(some), len(centres)), np.int64)
            table[place] = cells.rows[at]
            targets[at] = _fill(table, distances, size)[place]
        moved = targets != groups
        return cls(cells.ids[moved], targets[moved])

    def regroup(self, ids: Array) -> Array:
        """The final group of each cell id."""
        groups = groups_of(ids)
        if not len(self.ids):
            return groups
        at = self.ids.searchsorted(ids).clip(max=len(self.ids) - 1)
        return np.where(self.ids[at] == ids, self.groups[at], groups)

    def applied_to(self, cells: Counts) -> Counts:
        moved = Counts(cell_ids(self.regroup(cells.ids), cells.ids), cells.rows, cells.overflowed)
        return moved + Counts(cells.ids[:0], cells.rows[:0])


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
