"""Where rows come from. Each kind of source is a `Source`, which opens as a `Table`."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import pyarrow as pa

from ppdm_dask.location import Location, PathLike
from ppdm_dask.sources.filtered import FilteredSource
from ppdm_dask.sources.frames import to_arrow
from ppdm_dask.sources.memory import MemorySource
from ppdm_dask.sources.parquet.lake import ParquetSource
from ppdm_dask.sources.parquet.listing import Listing
from ppdm_dask.sources.table import Block, Source, Table

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

__all__ = ["Block", "Source", "SourceLike", "Table", "locate"]

SourceLike: TypeAlias = Union[PathLike, pa.Table, "pd.DataFrame", "dd.DataFrame"]


def locate(source: SourceLike, where: Sequence[str] = ()) -> Any:
    """What the user named, checked to exist. No row is read yet.

    Args:
        source: A path or URL, or a pandas or Dask dataframe, or an Arrow table.
        where: Conditions that every row must meet, each as `NAME OP VALUE`.

    Example:
        >>> with locate("orders/", ["date>=2026-01-01"]).open(Runner()) as table:
        ...     table.count_rows()
    """
    found: Source
    if isinstance(source, str | os.PathLike):
        found = ParquetSource(Listing.of(Location.parse(source)), tuple(where))
    elif isinstance(source, pa.Table):
        found = MemorySource(source, "the Arrow table")
    else:
        found = MemorySource(to_arrow(source), "the dataframe")
    return FilteredSource(found, tuple(where)) if where else found
