"""Where a shuffle on one machine keeps its parcels.

Dask's own `disk` shuffle holds 1 GB in memory first, and a killed run leaves its files behind.
This file has no name, so the system frees it however the process ends.
"""

import pickle
import tempfile
import threading
from array import array
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import dask


class Spill:
    def __init__(self) -> None:
        folder = dask.config.get("temporary-directory", None)
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()
        # For each bucket, a sender, a start and a size. Packed, as there is one for every parcel.
        self._places: dict[int, array[int]] = defaultdict(partial(array, "q"))

    def put(self, sender: int, parcels: dict[int, Any]) -> None:
        for bucket, parcel in parcels.items():
            data = pickle.dumps(parcel, 5)
            with self._lock:
                self._places[bucket].extend((sender, self._file.seek(0, 2), len(data)))
                self._file.write(data)

    def get(self, bucket: int) -> Iterator[Any]:
        """The bucket's parcels, in the order of their senders."""
        places = self._places.pop(bucket)
        for _, start, size in sorted(zip(places[::3], places[1::3], places[2::3], strict=True)):
            with self._lock:
                self._file.seek(start)
                data = self._file.read(size)
            yield pickle.loads(data)

    def close(self) -> None:
        self._file.close()
