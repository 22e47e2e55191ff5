"""Where rows come from. Each kind of source is a `Source`, which opens as a `Table`."""

from ppdm_dask.location import Location, PathLike
from ppdm_dask.sources.parquet.lake import ParquetSource
from ppdm_dask.sources.parquet.listing import Listing
from ppdm_dask.sources.table import Block, Source, Table

__all__ = ["Block", "Source", "Table", "locate"]


def locate(source: PathLike) -> ParquetSource:
    """What the user named, checked to exist. No row is read yet."""
    return ParquetSource(Listing.of(Location.parse(source)))
