"""Finding and reading a lake's partitions; staging and publishing a folder of Parquet files."""

from ppdm_dask.lake.lake import Lake
from ppdm_dask.lake.location import Location, PathLike
from ppdm_dask.lake.partition import Block, Partition, plain

__all__ = ["Block", "Lake", "Location", "Partition", "PathLike", "plain"]
