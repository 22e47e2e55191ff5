"""Dealing rows into buckets, for `Runner.shuffle`."""

import math

import numpy as np
import pyarrow as pa

from ppdm_dask.summary import Array

BUCKET_BYTES = 2**26


def buckets_for(size: float) -> int:
    """Enough buckets that each one's share of `size` bytes is comfortable in one task."""
    return math.ceil(size / BUCKET_BYTES)


def deal(table: pa.Table, bucket_of_row: Array, buckets: int) -> dict[int, list[pa.Table]]:
    """The table's rows as one parcel for each bucket."""
    order = np.argsort(bucket_of_row.astype(np.min_scalar_type(buckets)), kind="stable")
    edges = np.cumsum(np.bincount(bucket_of_row, minlength=buckets))[:-1]
    # `take` copies, where a pickled slice would carry the whole table along.
    return {bucket: [table.take(rows)] for bucket, rows in enumerate(np.split(order, edges))}
