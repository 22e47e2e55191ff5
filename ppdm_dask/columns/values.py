"""Arrow's many types as three families of values: numbers, times and text."""

from typing import Literal

import numpy as np
import pyarrow as pa
from pyarrow import types

from ppdm_dask.arrow import TEXT_TYPES, coded, opaque, tolerantly, value_type, whole
from ppdm_dask.keys.hashing import as_bytes
from ppdm_dask.summary import Array
from ppdm_dask.text import decoded

Family = Literal["number", "time", "text", "other"]

FEWEST_TO_NAME = 20  # People. No value that fewer have is ever named.
OTHER = "(other)"  # Stands for the values that are too rare to name.
DAY = 86_400
TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
PERIOD, INTERVAL = "pandas.period", "pandas.interval"
_NUMBERS = (
    types.is_integer,
    types.is_floating,
    types.is_decimal,
    types.is_boolean,
    types.is_null,
    types.is_duration,
    types.is_time,
)
_BYTES = (types.is_binary, types.is_large_binary, types.is_fixed_size_binary)


def family_of(declared: pa.DataType) -> Family:
    if types.is_floating(declared) or types.is_integer(declared):  # Most calls end here.
        return "number"
    kind = value_type(declared)
    if extension := getattr(kind, "extension_name", None):
        known: dict[str, Family] = {PERIOD: "time", INTERVAL: "text"}
        return known.get(extension) or family_of(kind.storage_type)
    if kind in TEXT_TYPES or any(test(kind) for test in _BYTES):
        return "text"
    if types.is_date(kind) or types.is_timestamp(kind):
        return "time"
    return "number" if any(test(kind) for test in _NUMBERS) else "other"


def numbers(column: pa.ChunkedArray) -> Array:
    """The values, with NaN where one is missing and without a copy where possible.

    Times become seconds since 1970, and durations become seconds.
    """
    array = whole(column)
    if getattr(array.type, "extension_name", None) == PERIOD:
        array = tolerantly(lambda some: pa.array(some.to_pandas().dt.to_timestamp()), array)
    elif isinstance(array, pa.ExtensionArray):
        array = array.storage
    if types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    if types.is_temporal(array.type):
        ticks = array.view(pa.int64() if array.type.bit_width == 64 else pa.int32())
        return np.asarray(ticks.to_numpy(zero_copy_only=False) / TICKS_PER_SECOND[array.type.unit])
    if not (types.is_integer(array.type) or array.type == pa.float64()):
        array = array.cast(pa.float64())
    return np.asarray(array.to_numpy(zero_copy_only=False))


def as_text(column: pa.ChunkedArray) -> tuple[pa.StringArray, Array]:
    """The column's distinct values as text, and each row's place among them.

    Missing values point just past the end. A whole number is spelled alike in any type.
    """
    array = whole(column)
    if getattr(array.type, "extension_name", None) in (PERIOD, INTERVAL):
        array = tolerantly(_as_pandas_prints, array)
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if types.is_floating(array.type):
        array = pa.array(numbers(pa.chunked_array([array])), from_pandas=True)
    entries, places = coded(
        pa.chunked_array([array.cast(pa.string())] if array.type == pa.null() else [array])
    )
    if types.is_temporal(entries.type):
        return entries.cast(pa.string()), places
    return decoded(as_bytes(entries)), places


def _as_pandas_prints(array: pa.Array) -> pa.Array:
    places, is_valid = np.full(len(array), -1), np.asarray(array.is_valid())
    # Beside a null, pandas would round intervals of integers to floats.
    places[is_valid], distinct = array.drop_null().to_pandas().factorize()
    return pa.array(map(str, distinct), pa.string()).take(pa.array(places, mask=places < 0))


def count_missing(column: pa.ChunkedArray) -> int:
    """Nulls and NaNs."""
    if types.is_floating(column.type):
        return int(np.count_nonzero(np.isnan(numbers(column))))
    return int(column.null_count)


def tabulate(column: pa.ChunkedArray) -> tuple[pa.Array, Array]:
    """A column's distinct values, and each row's place among them, or -1 for null and NaN.

    They are told apart by every bit, as one person's copy of a common value is released.
    """
    entries, places = whole(column), np.arange(len(column))
    if types.is_dictionary(column.type):
        entries, places = coded(column)
    is_plain = types.is_primitive(entries.type) and 8 <= entries.type.bit_width <= 64
    keys = entries.view(f"uint{entries.type.bit_width}") if is_plain else as_bits(entries)
    distinct, codes = coded(pa.chunked_array([keys]))
    codes = np.where(entries.is_null(nan_is_null=True), -1, codes)
    holders = np.zeros(len(distinct) + 1, np.intp)
    holders[codes] = np.arange(len(codes))
    return entries.take(holders[:-1]), np.append(codes, [-1])[places]


def as_bits(values: pa.Array) -> pa.Array:
    return as_bytes(values.view(opaque(values.type)))
