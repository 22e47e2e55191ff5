"""Tables put aside on the local disk: a shuffle's parcels, or the bands of a wide row group.

Dask's own `disk` shuffle holds 1 GB in memory first, and a killed run leaves its files behind.
These files have no names, so the system frees them however the process ends.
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

from ppdm_dask.engine.pickling import dumps
from ppdm_dask.errors import RunError

FILES = 16  # Senders take turns among them, so that threads seldom wait for one another.


class _File:
    def __init__(self, folder: str) -> None:
        self.stream, self.lock = tempfile.TemporaryFile(dir=folder), threading.Lock()  # noqa: SIM115

    def append(self, value: Any) -> int:
        """Returns the value's offset. Its arrays go straight from memory to the file."""
        buffers: list[pickle.PickleBuffer] = []
        outline = dumps(value, buffers.append)
        frames = [buffer.raw() for buffer in buffers]
        with self.lock:
            offset = self.stream.seek(0, 2)
            pickle.dump((outline, [len(frame) for frame in frames]), self.stream)
            self.stream.writelines(frames)
            self.stream.flush()
        return offset

    def read(self, offset: int) -> Any:
        with self.lock:
            self.stream.seek(offset)
            outline, sizes = pickle.load(self.stream)
            buffers = [pa.allocate_buffer(size) for size in sizes]
            for buffer in buffers:
                self.stream.readinto(buffer)
        return pickle.loads(outline, buffers=buffers)


class Spill:
    def __init__(self, files: int = FILES) -> None:
        self._folder = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
        try:
            self._files = [_File(self._folder) for _ in range(files)]
        except OSError as error:
            raise self._failure(error) from None
        self._lock = threading.Lock()
        # For each bucket, pairs of a sender and a place. Packed, as every parcel has one.
        self._places: dict[int, array[int]] = defaultdict(partial(array, "q"))

    def store(self, value: Any, sender: int = 0) -> int:
        """Write a value, and return its place."""
        try:
            file = sender % len(self._files)
            return self._files[file].append(value) * len(self._files) + file
        except OSError as error:
            raise self._failure(error) from None

    def load(self, place: int) -> Any:
        offset, file = divmod(place, len(self._files))
        return self._files[file].read(offset)

    def put(self, sender: int, parcels: dict[int, Any]) -> None:
        for bucket, parcel in parcels.items():
            place = self.store(parcel, sender)
            with self._lock:
                self._places[bucket].extend((sender, place))

    def take(self, bucket: int) -> list[Any]:
        """The bucket's parcels, in the order of their senders."""
        pairs = self._places.pop(bucket, array("q"))
        return [self.load(place) for _, place in sorted(zip(pairs[::2], pairs[1::2], strict=True))]

    def close(self) -> None:
        for file in self._files:
            with suppress(OSError):  # On a full disk, it would fail to write what nobody will read.
                file.stream.close()

    def _failure(self, error: OSError) -> RunError:
        return RunError(
            f"The run can't write temporary files in {self._folder}: {error.strerror}. "
            "Make room there, or set DASK_TEMPORARY_DIRECTORY."
        )
