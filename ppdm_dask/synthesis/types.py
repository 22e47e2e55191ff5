"""From a model's values to a column's type. All of them are public by now."""

import numpy as np
import pyarrow as pa
from pyarrow import types

from ppdm_dask.arrow import TEXT_TYPES
from ppdm_dask.columns.kinds import Number
from ppdm_dask.columns.values import DAY, PERIOD, TICKS_PER_SECOND, as_text, family_of
from ppdm_dask.shapes import PLAIN_TYPES, as_type
from ppdm_dask.summary import Array


def step_of(kind: Number, declared: pa.DataType) -> float:
    """That all values of this type are multiples of, or 0."""
    is_whole = types.is_integer(declared) or types.is_boolean(declared)
    return float(DAY * (is_whole or types.is_date(declared)) if kind.is_time else is_whole)


def type_of(kind: Number, step: float) -> pa.DataType:
    """For numbers or dates that were text."""
    if kind.is_time:
        return pa.date32() if step == DAY else pa.timestamp("us")
    return pa.int64() if step == 1 else pa.float64()


def converted(values: pa.Array, declared: pa.DataType) -> pa.Array:
    """A category's values, with null for one that doesn't fit."""
    if values.type == declared:
        return values
    if declared in TEXT_TYPES:
        entries, places = as_text(pa.chunked_array([values]))
        return entries.take(pa.array(places, mask=places == len(entries))).cast(declared)
    if values.type == pa.string() and declared in PLAIN_TYPES.values():
        return as_type(values, declared)
    return pa.concat_arrays([pa.nulls(0, declared), *(_cast(v, declared) for v in values)])


def _cast(value: pa.Scalar, declared: pa.DataType) -> pa.Array:
    try:
        return pa.repeat(value, 1).cast(declared)
    except pa.ArrowException:
        return pa.nulls(1, declared)


def from_numbers(numbers: Array, declared: pa.DataType, is_time: bool) -> pa.Array:
    """The inverse of reading them. A date in a type of numbers is written like 20260131."""
    if getattr(declared, "extension_name", None) == PERIOD:
        times = from_numbers(numbers, pa.timestamp("us"), is_time)
        return pa.array(times.to_pandas().dt.to_period(declared.freq))
    if isinstance(declared, pa.BaseExtensionType):
        storage = from_numbers(numbers, declared.storage_type, is_time)
        return pa.ExtensionArray.from_storage(declared, storage)
    is_null = np.isnan(numbers)
    numbers = np.where(is_null, 0, numbers)
    if is_time and family_of(declared) == "number":
        days = _whole(numbers / DAY, pa.int32()).astype("M8[D]")
        numbers = np.char.replace(days.astype(str), "-", "").astype(np.float64)
    if types.is_date(declared):
        days = pa.array(_whole(np.floor(numbers / DAY), pa.int32()), mask=is_null)
        return days.view(pa.date32()).cast(declared)
    if types.is_temporal(declared):
        numbers = numbers.clip(0, DAY - 1) if types.is_time(declared) else numbers
        ticks = pa.int64() if declared.bit_width == 64 else pa.int32()
        whole = _whole(numbers * TICKS_PER_SECOND[declared.unit], ticks)
        return pa.array(whole, mask=is_null).view(declared)
    if types.is_integer(declared):
        numbers = _whole(numbers, declared)
    elif types.is_boolean(declared):
        numbers = numbers > 0.5
    elif types.is_decimal(declared):
        most = 10.0 ** (declared.precision - declared.scale) * (1 - 1e-15) - 10.0**-declared.scale
        numbers = numbers.clip(-most, most)
    return pa.array(numbers, mask=is_null).cast(declared, safe=False)


def _whole(numbers: Array, kind: pa.DataType) -> Array:
    limits = np.iinfo(kind.to_pandas_dtype())
    highest = min(limits.max, np.nextafter(float(limits.max + 1), 0))
    return np.asarray(np.rint(numbers).clip(limits.min, highest).astype(limits.dtype))
