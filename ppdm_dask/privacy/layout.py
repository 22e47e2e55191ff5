"""What the columns of an encoded table stand for, so that drawn rows can look like real ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppdm_dask.summary import Array


@dataclass(frozen=True)
class Span:
    """The encoded columns, from `start`, of one source column."""

    start: int
    points: Array  # Where each value that may be drawn lands, one to a column.

    @classmethod
    def of_values(cls, column: int, *values: float) -> "Span":
        """A two-valued column, or a constant one."""
        return cls(column, np.array([values], np.float64))

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + len(self.points))


@dataclass(frozen=True)
class Layout:
    """Columns outside the spans are plain numbers. All of it must be public or noisy.

    >>> Layout(4, categories=[Span.of_values(1, -0.5, 2.0), Span(2, np.eye(2))]).numbers
    array([0])
    """

    width: int
    categories: Sequence[Span] = ()  # A row is at one of the points.
    shares: Sequence[Span] = ()  # A row is at a weighted mean of the points.
    low: Array | None = None  # For each column, what drawn numbers are clipped to.
    high: Array | None = None

    @property
    def numbers(self) -> Array:
        """The columns that are drawn from a Gaussian: all but the categories'."""
        plain = np.ones(self.width, bool)
        for span in self.categories:
            plain[span.columns] = False
        return np.flatnonzero(plain)
