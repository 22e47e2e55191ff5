"""Moving Arrow rows between partitions with Dask's shuffle.

Each sender packs the rows for one bucket into a single binary cell. Dask then moves a few cells
instead of millions of rows, and no Arrow type has to survive a trip through pandas.
"""

import math
import pickle
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from ppdm_dask.engine.runner import Runner
from ppdm_dask.engine.sealed import Sealed
from ppdm_dask.summary import Array, merge

if TYPE_CHECKING:
    import pandas as pd

Item = TypeVar("Item")
T = TypeVar("T")

BUCKET_BYTES = 2**26


def buckets_for(size: float) -> int:
    """Enough buckets that each one's share of `size` bytes is comfortable in one task."""
    return math.ceil(size / BUCKET_BYTES)


def shuffle(
    runner: Runner,
    title: str,
    send: Callable[[Item], dict[int, Any]],
    items: Sequence[Item],
    receive: Callable[[int, Any], T],
    buckets: int,
) -> T:
    """`send` gives a parcel for each bucket, and `receive` gets one bucket's parcels, merged.

    Parcels merge in the order of `items`, however they arrive. Returns the merged results.
    """
    if len(items) == buckets == 1:
        return runner.reduce(title, partial(_hand_over, send, receive), items)

    import dask.dataframe as dd

    with runner.counting(title, len(items) + buckets) as advance:
        empty = _frame(0, {})
        sent = dd.from_map(
            Sealed(partial(_pack, send), advance),
            range(len(items)),
            items,
            meta=empty,
            label="ppdm_send",
            enforce_metadata=False,
        )
        sorted_out = sent.set_index(
            "bucket", divisions=list(range(buckets + 1)), shuffle_method=runner.shuffle_method
        )
        unpack = Sealed(partial(_unpack, receive), advance)
        results = runner.compute(
            sorted_out.map_partitions(unpack, meta=empty, clear_divisions=True)
        )
    return merge(map(pickle.loads, results["parcel"]))


def deal(table: pa.Table, bucket_of_row: Array, buckets: int) -> dict[int, list[pa.Table]]:
    """The table's rows as one parcel for each bucket."""
    order = np.argsort(bucket_of_row.astype(np.min_scalar_type(buckets)), kind="stable")
    edges = np.cumsum(np.bincount(bucket_of_row, minlength=buckets))[:-1]
    # `take` copies, where a pickled slice would carry the whole table along.
    return {bucket: [table.take(rows)] for bucket, rows in enumerate(np.split(order, edges))}


def _hand_over(
    send: Callable[[Item], dict[int, Any]], receive: Callable[[int, Any], T], item: Item
) -> T:
    return receive(0, send(item)[0])


def _pack(send: Callable[[Item], dict[int, Any]], sender: int, item: Item) -> "pd.DataFrame":
    return _frame(sender, send(item))


def _unpack(receive: Callable[[int, Any], Any], frame: "pd.DataFrame") -> "pd.DataFrame":
    bucket = int(frame.index[0])
    parcels: Iterable[bytes] = frame.sort_values("sender")["parcel"]
    return _frame(bucket, {bucket: receive(bucket, merge(map(pickle.loads, parcels)))})


def _frame(sender: int, parcels: dict[int, Any]) -> "pd.DataFrame":
    import pandas as pd

    cells = pa.array([pickle.dumps(parcel, 5) for parcel in parcels.values()], pa.large_binary())
    return pd.DataFrame(
        {
            "bucket": np.fromiter(parcels, np.int64),
            "sender": np.full(len(parcels), sender),
            "parcel": pd.arrays.ArrowExtensionArray(cells),
        }
    )
