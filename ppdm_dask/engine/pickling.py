"""Pickling values that hold Arrow tables."""

import io
import pickle
from collections.abc import Callable
from typing import Any

import pyarrow as pa


def dumps(value: Any, buffer_callback: Callable[[pickle.PickleBuffer], Any] | None = None) -> bytes:
    """For `pickle.loads`. A table is one buffer, which holds only its own rows.

    Arrow's own pickle has two for each column, and a slice brings along the whole table.
    """
    stream = io.BytesIO()
    _Pickler(stream, 5, buffer_callback=buffer_callback).dump(value)
    return stream.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, pa.Table):
            return NotImplemented
        size = _write(value, pa.MockOutputStream()).size()  # A growing buffer is copied again.
        buffer = pa.allocate_buffer(size)
        _write(value, pa.FixedSizeBufferWriter(buffer))
        return _table, (buffer,)


def _write(table: pa.Table, stream: pa.NativeFile) -> pa.NativeFile:
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)
    return stream


def _table(buffer: pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(buffer).read_all()
