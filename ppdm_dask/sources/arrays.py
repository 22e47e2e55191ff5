"""A table's rows as a Dask array of numbers, for the reductions in `linalg`."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from dask.task_spec import Alias

from ppdm_dask.engine.graph import Graph
from ppdm_dask.engine.sealed import Sealed
from ppdm_dask.sources.table import Block, Partition, Scan, Table
from ppdm_dask.summary import Array

if TYPE_CHECKING:
    import dask.array as da


@contextmanager
def lazy_matrix(
    table: Table,
    title: str,
    names: Sequence[str],
    visit: Callable[[Block], Array],
    width: int,
    widest: int,
) -> Iterator["da.Array"]:
    """An array with a chunk for each partition, whose progress shows while the block lasts.

    Args:
        visit: Makes `width` numbers of each row in a block of the columns `names`.
        widest: The most numbers that a row is on the way.
    """
    import dask.array as da

    partitions = table.partitions(2 * widest, 8 * width)
    with table.runner.counting(title, len(partitions)) as advance:
        graph, name = Graph(), f"ppdm_matrix-{uuid.uuid4().hex}"
        read = Sealed(partial(_chunk, table.scan(table.select(names)), visit, width), advance)
        chunks = graph.map("read", read, partitions)
        aliases = {
            (name, at, 0): Alias((name, at, 0), chunk.key) for at, chunk in enumerate(chunks)
        }
        heights = (np.nan,) * len(partitions)
        yield da.Array(graph.tasks() | aliases, name, (heights, (width,)), meta=np.empty((0, 0)))


def _chunk(scan: Scan, visit: Callable[[Block], Array], width: int, partition: Partition) -> Array:
    blocks = list(map(visit, scan(partition)))
    return blocks[0] if len(blocks) == 1 else np.vstack([np.zeros((0, width)), *blocks])
