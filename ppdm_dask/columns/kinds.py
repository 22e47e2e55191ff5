"""Which Arrow types are numbers, and which are categories."""

from typing import Literal

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import TEXT_TYPES, value_type, whole
from ppdm_dask.summary import Array

Kind = Literal["number", "time", "category", "other"]

TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_NUMBERS = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_boolean,
    pa.types.is_null,
)


def kind_of(declared: pa.DataType) -> Kind:
    kind = value_type(declared)
    if kind in TEXT_TYPES:
        return "category"
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return "time"
    return "number" if any(test(kind) for test in _NUMBERS) else "other"


def numbers(column: pa.ChunkedArray) -> Array:
    """The values, with NaN where one is missing and without a copy where possible.

    Dates and timestamps become seconds since 1970.
    """
    array = whole(column)
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(array.type):
        ticks = array.view(pa.int64()).to_numpy(zero_copy_only=False)
        return np.asarray(ticks / TICKS_PER_SECOND[array.type.unit])
    if not (pa.types.is_integer(array.type) or array.type == pa.float64()):
        array = array.cast(pa.float64())
    return np.asarray(array.to_numpy(zero_copy_only=False))
