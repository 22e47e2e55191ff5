"""Tall-skinny LU by tournament pivoting (Grigori, Demmel and Xiang's TSLU)."""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.engine.threads import map_on_threads
from ppdm_dask.summary import Array, slabs

NEGLIGIBLE = 1e-11  # Of a column's largest value: less is what rounding leaves of a dependent one.


@dataclass(frozen=True, repr=False)
class Pivots:
    """The rows that win partial pivoting in their block, and then against other winners."""

    rows: Array

    @classmethod
    def of(cls, block: Array) -> "Pivots":
        return cls(block[_eliminate(block)[0]])

    def __add__(self, other: "Pivots") -> "Pivots":
        return Pivots.of(np.vstack([self.rows, other.rows]))

    def factors(self) -> tuple[Array, Array]:
        """U in row echelon form (rank x m), and the matrix that maps A to L = A @ inverse."""
        _, columns, upper = _eliminate(self.rows)
        inverse = np.zeros(upper.T.shape)
        inverse[columns] = np.linalg.inv(upper[:, columns])
        return upper, inverse


@np.errstate(invalid="ignore")  # NaN and infinity end as None.
def lu_in_memory(block: Array) -> tuple[Pivots, Array] | None:
    """The pivots of a whole matrix and its L, by LAPACK; None if its columns are dependent.

    Each row is first scaled by its `_favour`, so that LAPACK breaks ties as `_eliminate` does.
    """
    from scipy.linalg.lapack import dgetrf

    height, width = block.shape
    if height < width:
        return None
    work = np.empty(block.shape, order="F")

    def copy(rows: slice) -> Array:
        work[rows] = block[rows]
        return _largest(work[rows])

    largest = np.max(map_on_threads(copy, slabs(height, width, fewest=1)), axis=0)
    favour = _favour(work, largest)
    work *= favour[:, None]
    lower, swaps, _ = dgetrf(work, overwrite_a=True)
    if not np.all(np.abs(lower.diagonal()) > NEGLIGIBLE * largest):
        return None
    lower[:width] = np.tril(lower[:width], -1) + np.eye(width)
    order = np.arange(height)
    for row, other in enumerate(swaps):
        order[row], order[other] = order[other], order[row]
    moved, pivots = np.union1d(np.arange(width), swaps), order[:width]
    lower[order[moved]] = lower[moved]
    unscale = 1 / favour
    for column, scale in zip(lower.T, favour[pivots], strict=True):
        column *= unscale
        column *= scale
    return Pivots(block[pivots]), lower


def _largest(block: Array) -> Array:
    return np.maximum(block.max(axis=0, initial=0), -block.min(axis=0, initial=0))


def _favour(block: Array, largest: Array) -> Array:
    """For each row, a number very near 1 that depends on its content, and so settles ties."""
    weights = np.sin(np.arange(1, len(largest) + 1)) / (largest + (largest == 0))
    return 1 + 1e-10 * (block @ weights)


def _eliminate(block: Array) -> tuple[list[int], list[int], Array]:
    """Crout's elimination: the pivot rows, the pivot columns, and U.

    LAPACK would pivot on rounding noise in a dependent column, and break ties by position, so
    its result would change with the order of the rows. This skips the one and settles the other
    by content.
    """
    height, width = block.shape
    rows: list[int] = []
    columns: list[int] = []
    lower, upper = np.empty((min(height, width), height)), np.zeros((width, width))
    largest = _largest(block)
    favour = _favour(block, largest)
    for column in range(width):
        rank = len(rows)
        if rank == height:
            break
        left = block[:, column] - upper[:rank, column] @ lower[:rank]
        row = int(np.argmax(np.abs(left) * favour))
        if abs(left[row]) > NEGLIGIBLE * largest[column]:
            upper[rank, column:] = block[row, column:] - lower[:rank, row] @ upper[:rank, column:]
            np.divide(left, left[row], out=lower[rank])
            rows.append(row)
            columns.append(column)
    return rows, columns, upper[: len(rows)]
