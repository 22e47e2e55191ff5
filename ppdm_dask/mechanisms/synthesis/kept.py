"""Kept columns. Only values that many people have are named, and rows draw among those."""

import base64
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from ppdm_dask.arrow import coded, plain, whole
from ppdm_dask.columns.tally import Tally
from ppdm_dask.errors import RiskTooHigh
from ppdm_dask.keys.hashing import as_bytes
from ppdm_dask.summary import Array

MOST_VALUES = 1_000
MOST_WITHHELD = 0.5


@dataclass(frozen=True, repr=False)
class Kept:
    name: str
    values: pa.Array  # With a null last, if some people's values are missing or withheld.
    withheld: float  # The noisy part of all people whose value is too rare to name.

    @property
    def width(self) -> int:
        """Of a value, in bytes. Arrow's own size would tell whether the source had a null."""
        return int(pc.sum(pc.binary_length(_bits(self.values))).as_py()) // len(self.values)

    def state(self) -> list[object]:
        sink, table = pa.BufferOutputStream(), pa.table({self.name: self.values})
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        return [base64.b64encode(sink.getvalue()).decode(), self.withheld]

    @classmethod
    def restore(cls, state: list[object]) -> "Kept":
        table = pa.ipc.open_stream(base64.b64decode(str(state[0]))).read_all()
        return cls(table.column_names[0], whole(table.column(0)), float(str(state[1])))


def name_kept(
    sample: pa.Table, names: Sequence[str], tally: Tally
) -> tuple[list[Kept], list[Array]]:
    """Each column's values, and each sampled person's place among them."""
    tabulated = [_tabulate(sample, name) for name in names]
    found = tally.name_values([codes for _, codes in tabulated], MOST_VALUES) if names else []
    kept, places = [], []
    for name, (first_rows, codes), named in zip(names, tabulated, found, strict=True):
        withheld = max(float(named.shares[-1]) - named.missing, 0)
        if not len(named.codes) or withheld > MOST_WITHHELD * (1 - named.missing):
            raise RiskTooHigh(
                f"Not published: most values of the kept column {name!r} are too rare to name, and "
                f"would be withheld. Keep a coarser column, transform this one, or give --drop "
                f"{shlex.quote(name)}."
            )
        # Where the pool is too small to show, its few people count as having the commonest value.
        has_pool = bool(named.shares[-1])
        place = np.full(len(first_rows) + 1, len(named.codes) * has_pool)
        place[named.codes] = np.arange(len(named.codes))
        values = whole(plain(sample.select([name]).take(first_rows[named.codes])).column(0))
        # `nulls` and `take` would put nulls in a struct's required fields too.
        pool = pa.array([None] * has_pool, values.type)
        kept.append(Kept(name, pa.concat_arrays([values, pool]), withheld))
        places.append(place[codes])
    return kept, places


def _tabulate(sample: pa.Table, name: str) -> tuple[Array, Array]:
    """A row that has each value, and each row's value as a code, or -1 where it is missing."""
    values = whole(sample[name])
    # One person's copy of a value is released, so the others must share its every bit.
    _, places = coded(pa.chunked_array([_bits(values)]))
    _, first_rows, codes = np.unique(places, return_index=True, return_inverse=True)
    return first_rows, np.where(values.is_null(nan_is_null=True), -1, codes)


def _bits(values: pa.Array) -> pa.Array:
    return as_bytes(values.view(_as_bits(values.type)))


def _as_bits(kind: pa.DataType) -> pa.DataType:
    """The same layout, with bytes in place of numbers and times at any depth."""
    if isinstance(kind, pa.BaseExtensionType):
        return _as_bits(kind.storage_type)
    if types.is_struct(kind):
        return pa.struct((field.name, _as_bits(field.type)) for field in kind)
    if types.is_map(kind):
        return pa.map_(_as_bits(kind.key_type), _as_bits(kind.item_type))
    if types.is_fixed_size_list(kind):
        return pa.list_(_as_bits(kind.value_type), kind.list_size)
    if types.is_nested(kind):
        return (pa.list_ if types.is_list(kind) else pa.large_list)(_as_bits(kind.value_type))
    return (
        pa.binary(kind.byte_width) if types.is_floating(kind) or types.is_temporal(kind) else kind
    )
