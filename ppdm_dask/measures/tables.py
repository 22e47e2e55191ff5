"""The tables that users hand to a measure or to the audit."""

from typing import Any

import dask
import numpy as np

from ppdm_dask.errors import InputError
from ppdm_dask.linalg.geometry import some_rows
from ppdm_dask.linalg.tall import by_rows, finite
from ppdm_dask.summary import Array


def matrices(*tables: Any) -> list[Any]:
    """NumPy arrays or, if any table is lazy, Dask arrays cut at the same rows."""
    arrays = [_as_array(table) for table in tables]
    if any(array.ndim != 2 or not all(array.shape) for array in arrays):
        raise InputError("Expected tables with at least one row and one column.")
    if len({len(array) for array in arrays}) > 1:
        raise InputError("The tables differ in length. Row i of each must be the same person.")
    lazy = next(filter(dask.is_dask_collection, arrays), None)
    if lazy is None:
        return arrays
    import dask.array as da

    heights = tuple(filter(None, lazy.chunks[0]))
    return [da.asarray(array).rechunk((heights, -1)) for array in arrays]


def sampled(tables: list[Any], most: int, rng: np.random.Generator) -> tuple[Array, list[Array]]:
    """The positions of a uniform sample, and those rows of each matrix, in memory."""
    rows = np.sort(some_rows(len(tables[0]), most, rng))
    return rows, [finite(array) for array in dask.compute(*(table[rows] for table in tables))]


def column_names(table: Any, width: int) -> list[str]:
    return [str(name) for name in getattr(table, "columns", (f"x{i}" for i in range(width)))]


def _as_array(table: Any) -> Any:
    if not dask.is_dask_collection(table):
        return finite(table)
    array = by_rows(table.to_dask_array() if hasattr(table, "to_dask_array") else table)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array
