"""A pass's results as a Dask array of numbers, for the reductions in `linalg`."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.task_spec import Alias

from ppdm_dask.engine.graph import Graph
from ppdm_dask.engine.runner import Runner
from ppdm_dask.engine.sealed import Sealed
from ppdm_dask.summary import Array

if TYPE_CHECKING:
    import dask.array as da


@contextmanager
def lazy_matrix(
    runner: Runner, title: str, rows_of: Callable[[Any], Array], items: Sequence[Any], width: int
) -> Iterator["da.Array"]:
    """An array with a chunk for each item, whose progress shows until the `with` block ends."""
    import dask.array as da

    with runner.counting(title, len(items)) as advance:
        graph, name = Graph(), f"ppdm_matrix-{uuid.uuid4().hex}"
        chunks = graph.map("read", Sealed(rows_of, advance), items)
        aliases = {
            (name, at, 0): Alias((name, at, 0), chunk.key) for at, chunk in enumerate(chunks)
        }
        heights = (np.nan,) * len(items)
        yield da.Array(graph.tasks() | aliases, name, (heights, (width,)), meta=np.empty((0, 0)))
