"""Dealing rows into buckets, for `Runner.shuffle`.

If every partition made a parcel for every bucket, the parcels would grow as the square of the
table. So past `FAN_OUT` buckets, rows travel in two hops, as on a grid: first in one parcel for
each run of about sqrt(buckets) buckets, and then from a relay, which has pooled such parcels from
many senders, to their own bucket. Dask's task-based shuffle is staged for the same reason.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from ppdm_dask.summary import Array

BUCKET_BYTES = 2**26
FAN_OUT = 256
ADDRESS = "\0bucket"  # The column that tells a relay where each row is going.


def buckets_for(size: float) -> int:
    """Enough buckets that each one's share of `size` bytes is comfortable in one task."""
    return max(math.ceil(size / BUCKET_BYTES), 1)


@dataclass(frozen=True)
class Relays:
    """A grid, with a row for each run of senders and a column for each run of buckets.

    It has about as many relays as there are buckets, so each holds about one bucket's worth.
    """

    senders: int
    width: int  # Buckets in a run.
    rows: int
    columns: int

    @classmethod
    def between(cls, senders: int, buckets: int) -> "Relays | None":
        """None if one hop will do."""
        if (width := _buckets_in_a_run(buckets)) == 1 or not senders:
            return None
        return cls(senders, width, min(width, senders), math.ceil(buckets / width))

    @property
    def count(self) -> int:
        return self.rows * self.columns

    def route(self, sender: int, bucket: int) -> int:
        return sender * self.rows // self.senders * self.columns + bucket // self.width


def deal(table: pa.Table, bucket_of_row: Array, buckets: int) -> dict[int, list[pa.Table]]:
    """The table's rows, in their order, as parcels for `send` to return. None is empty.

    A dictionary column stays coded, and carries only the values that its parcel uses. `send` may
    wrap each parcel in dictionaries or tuples, but must leave its tables and its number alone.
    """
    width = _buckets_in_a_run(buckets)
    if width == 1:
        return _split(table, bucket_of_row)
    addresses = bucket_of_row.astype(np.uint32)
    return _split(table.append_column(ADDRESS, [addresses]), addresses - addresses % width)


def forward(bucket: int, parcel: Any) -> dict[int, Any]:
    """At a relay: the parcel that was sent to `bucket`, with dealt rows going on to their own."""
    if isinstance(parcel, list) and parcel and _is_addressed(parcel[0]):
        table = pa.concat_tables(parcel, promote_options="permissive")
        return _split(table.drop_columns(ADDRESS), table[ADDRESS].to_numpy())
    if isinstance(parcel, dict) and parcel:
        named: dict[int, Any] = defaultdict(dict)
        for name, inner in parcel.items():
            for at, piece in forward(bucket, inner).items():
                named[at][name] = piece
        return named
    if isinstance(parcel, tuple) and parcel:
        make, places = getattr(parcel, "_make", tuple), range(len(parcel))
        numbered = forward(bucket, dict(enumerate(parcel)))
        return {at: make(map(pieces.get, places)) for at, pieces in numbered.items()}
    return {} if parcel is None else {bucket: parcel}


def _buckets_in_a_run(buckets: int) -> int:
    return 1 if buckets <= FAN_OUT else math.ceil(math.sqrt(buckets))


def _is_addressed(value: Any) -> bool:
    return isinstance(value, pa.Table) and ADDRESS in value.column_names


def _split(table: pa.Table, bucket_of_row: Array) -> dict[int, list[pa.Table]]:
    if not len(table):
        return {}
    numbers = bucket_of_row.astype(np.min_scalar_type(bucket_of_row.max()))  # For a radix sort.
    if (numbers[1:] < numbers[:-1]).any():
        order = np.argsort(numbers, kind="stable")
        table, numbers = table.take(order), numbers[order]
    edges = [0, *np.flatnonzero(np.diff(numbers)) + 1, len(table)]
    table = table.combine_chunks()
    coded = [at for at, kind in enumerate(table.schema.types) if pa.types.is_dictionary(kind)]
    parcels = {}
    for start, stop in pairwise(edges):
        parcel = table.slice(start, stop - start)
        for at in coded:
            parcel = parcel.set_column(at, parcel.field(at), _pruned(parcel.column(at).chunk(0)))
        parcels[int(numbers[start])] = [parcel]
    return parcels


def _pruned(column: pa.DictionaryArray) -> pa.DictionaryArray:
    used = column.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(
        used.indices.cast(column.type.index_type),
        column.dictionary.take(used.dictionary),
        ordered=column.type.ordered,
    )
