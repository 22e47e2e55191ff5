"""Dealing rows into buckets for `Runner.shuffle`, and keeping them until they are received."""

import math
import os
import pickle
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import dask
import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import without_unused_text
from ppdm_dask.errors import RunError
from ppdm_dask.summary import Array

BUCKET_BYTES = 2**26


def buckets_for(size: float) -> int:
    """Enough buckets that each one's share of `size` bytes is comfortable in one task."""
    return max(math.ceil(size / BUCKET_BYTES), 1)


def deal(table: pa.Table, bucket_of_row: Array, buckets: int) -> dict[int, list[pa.Table]]:
    """The table's rows, in their order, as parcels for `send` to return. None is empty.

    Each is a copy, as a slice would be pickled with the whole table.
    """
    numbers = bucket_of_row.astype(np.min_scalar_type(buckets))  # For a radix sort.
    shares = np.split(numbers.argsort(kind="stable"), np.bincount(numbers).cumsum())
    return {
        bucket: [without_unused_text(table.take(rows))]
        for bucket, rows in enumerate(shares)
        if len(rows)
    }


class Spill:
    """Values put aside on the local disk, for a shuffle on threads.

    Dask's own `disk` shuffle holds 1 GB in memory first, and a killed run leaves people's rows in
    its files. This file has no name, so the system frees it however the process ends.
    """

    def __init__(self) -> None:
        self._folder = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
        self._lock = threading.Lock()
        with self._explaining():
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115

    def store(self, value: Any) -> int:
        """Write a value, and return its place."""
        with self._lock, self._explaining():
            place = self._file.seek(0, os.SEEK_END)
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        return place

    def load(self, place: int) -> Any:
        with self._lock:
            self._file.seek(place)
            return pickle.load(self._file)

    def close(self) -> None:
        with suppress(OSError):  # On a full disk, it would fail to write what nobody will read.
            self._file.close()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"The run can't write temporary files in {self._folder}: {error.strerror}. "
                "Make room there, or set DASK_TEMPORARY_DIRECTORY."
            ) from None
