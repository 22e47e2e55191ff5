"""A shuffle between workers, by Dask's peer-to-peer method.

Each parcel is one binary cell of a dataframe. Dask then moves a few cells in place of millions of
rows, and no Arrow type has to survive a trip through pandas.
"""

import pickle
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from ppdm_dask.engine.runner import Receive, Send
from ppdm_dask.engine.sealed import Sealed
from ppdm_dask.summary import merge


def shuffle(
    send: Send,
    items: Sequence[Any],
    receive: Receive,
    buckets: int,
    advance: Callable[[], None],
    scheduler: Callable[..., Any],
) -> Any:
    empty = _frame(0, {})
    pack, unpack = Sealed(partial(_pack, send), advance), Sealed(partial(_unpack, receive), advance)
    sent = dd.from_map(
        pack, range(len(items)), items, meta=empty, label="ppdm_send", enforce_metadata=False
    )
    dealt = sent.set_index("bucket", divisions=list(range(buckets + 1)), shuffle_method="p2p")
    received = dealt.map_partitions(unpack, meta=empty, clear_divisions=True)
    return merge(map(pickle.loads, received.compute(scheduler=scheduler)["parcel"]))


def _pack(send: Send, sender: int, item: Any) -> pd.DataFrame:
    return _frame(sender, send(item))


def _unpack(receive: Receive, frame: pd.DataFrame) -> pd.DataFrame:
    bucket, parcels = int(frame.index[0]), frame.sort_values("sender")["parcel"]
    return _frame(bucket, {bucket: receive(bucket, merge(map(pickle.loads, parcels)))})


def _frame(sender: int, parcels: dict[int, Any]) -> pd.DataFrame:
    cells = pa.array([pickle.dumps(parcel, 5) for parcel in parcels.values()], pa.large_binary())
    return pd.DataFrame(
        {
            "bucket": np.fromiter(parcels, np.int64),
            "sender": np.full(len(parcels), sender),
            "parcel": pd.arrays.ArrowExtensionArray(cells),
        }
    )
