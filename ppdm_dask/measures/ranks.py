"""RP and RK: how far values move in the order of their column."""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.summary import Array


def ranks(values: Array) -> Array:
    """Ascending from 0, with ties broken by position."""
    # A quick sort, then one of integers to settle ties: together much faster than a stable sort.
    order = np.argsort(values)
    ordered = values[order]
    tied = ordered[1:] == ordered[:-1]
    if tied.any():
        runs = np.cumsum(np.append(False, ~tied)) * len(values)
        order += runs
        order.sort()
        order -= runs
    result = np.empty(len(values), np.int64)
    result[order] = np.arange(len(values))
    return result


@dataclass(frozen=True)
class RankChanges:
    cells: int
    moved: int  # The sum of the absolute changes in rank.
    unmoved: int

    @classmethod
    def of(cls, before: Array, after: Array) -> "RankChanges":
        """Of one column."""
        change = np.abs(ranks(before) - ranks(after))
        return cls(len(change), int(change.sum()), int((change == 0).sum()))

    def __add__(self, other: "RankChanges") -> "RankChanges":
        return RankChanges(
            self.cells + other.cells, self.moved + other.moved, self.unmoved + other.unmoved
        )

    @property
    def mean_change(self) -> float:
        return self.moved / self.cells

    @property
    def share_kept(self) -> float:
        return self.unmoved / self.cells
