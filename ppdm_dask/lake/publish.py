"""Choosing how a destination is published."""

from ppdm_dask.errors import InputError
from ppdm_dask.lake.file_system import FolderStaging
from ppdm_dask.lake.listing import Listing
from ppdm_dask.lake.location import Location
from ppdm_dask.lake.object_store import ObjectStaging
from ppdm_dask.lake.output import check_outside_releases
from ppdm_dask.lake.staging import Staging


def staging_for(dest: Location, kind: str, overwrite: bool, *inputs: Listing) -> Staging:
    """Checks `dest`, and writes nothing until the staging is opened."""
    for listing in inputs:
        if listing.overlaps(dest):
            raise InputError(f"{dest} overlaps {listing.source}. Write to a folder outside it.")
    check_outside_releases(kind, dest)
    return (FolderStaging if dest.is_local else ObjectStaging)(dest, kind, overwrite)
