"""A file, a folder or a glob of plain files."""

from collections.abc import Sequence

from ppdm_dask.location import Location
from ppdm_dask.sources.csv import survey as csv
from ppdm_dask.sources.parquet.footers import read_footers
from ppdm_dask.sources.parquet.lake import ParquetSource
from ppdm_dask.sources.parquet.listing import Listing
from ppdm_dask.sources.table import Source


def find(source: object, where: Sequence[str]) -> Source | None:
    if not isinstance(source, Location):
        return None
    listing = Listing.of(source)
    # Parquet files are known by their content, as Hive gives them no suffix.
    is_csv = all(file.location.name.lower().endswith(csv.SUFFIXES) for file in listing.files)
    return ParquetSource(listing, where, csv.survey if is_csv else read_footers)
