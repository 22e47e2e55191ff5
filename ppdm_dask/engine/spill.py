"""Where a shuffle on one machine keeps its parcels.

Dask's own `disk` shuffle holds 1 GB in memory first, and a killed run leaves its files behind.
This file has no name, so the system frees it however the process ends.
"""

import pickle
import tempfile
import threading
from array import array
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import Any

import dask
import pyarrow as pa

from ppdm_dask.errors import RunError


class Spill:
    def __init__(self) -> None:
        self._folder = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
        try:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        except OSError as error:
            raise self._failure(error) from None
        self._lock = threading.Lock()
        # For each bucket, pairs of a sender and a place. Packed, as every parcel has one.
        self._places: dict[int, array[int]] = defaultdict(partial(array, "q"))

    def store(self, value: Any) -> int:
        """Write a value, and return its place. Its arrays go straight from memory to the file."""
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, 5, buffer_callback=buffers.append)
        frames = [buffer.raw() for buffer in buffers]
        with self._lock:
            try:
                place = self._file.seek(0, 2)
                pickle.dump((outline, [len(frame) for frame in frames]), self._file)
                self._file.writelines(frames)
                self._file.flush()
            except OSError as error:
                raise self._failure(error) from None
        return place

    def load(self, place: int) -> Any:
        with self._lock:
            self._file.seek(place)
            outline, sizes = pickle.load(self._file)
            buffers = [pa.allocate_buffer(size) for size in sizes]
            for buffer in buffers:
                self._file.readinto(buffer)
        return pickle.loads(outline, buffers=buffers)

    def put(self, sender: int, parcels: dict[int, Any]) -> None:
        for bucket, parcel in parcels.items():
            place = self.store(parcel)
            with self._lock:
                self._places[bucket].extend((sender, place))

    def take(self, bucket: int) -> list[Any]:
        """The bucket's parcels, in the order of their senders."""
        pairs = self._places.pop(bucket, array("q"))
        return [self.load(place) for _, place in sorted(zip(pairs[::2], pairs[1::2], strict=True))]

    def close(self) -> None:
        with suppress(OSError):  # On a full disk, it would fail to write what nobody will read.
            self._file.close()

    def _failure(self, error: OSError) -> RunError:
        return RunError(
            f"The shuffle can't write to {self._folder}: {error.strerror}. "
            "Make room there, or set DASK_TEMPORARY_DIRECTORY."
        )
