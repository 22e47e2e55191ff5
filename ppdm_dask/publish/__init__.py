"""Choosing how a destination is published."""

from ppdm_dask.errors import InputError, reporting_store_failures
from ppdm_dask.location import Location
from ppdm_dask.publish.file_system import FolderStaging
from ppdm_dask.publish.object_store import ObjectStaging
from ppdm_dask.publish.output import check_outside_releases, check_whole
from ppdm_dask.publish.staging import Staging
from ppdm_dask.sources import Source

__all__ = ["Staging", "check_whole", "staging_for"]


@reporting_store_failures()
def staging_for(dest: Location, kind: str, overwrite: bool, *inputs: Source) -> Staging:
    """Checks `dest`, and writes nothing until the staging is opened."""
    dest.check_supported(f"the {kind}")
    for source in inputs:
        if source.overlaps(dest):
            raise InputError(f"{dest} overlaps {source}. Write to a folder outside it.")
    check_outside_releases(kind, dest)
    return (FolderStaging if dest.is_local else ObjectStaging)(dest, kind, overwrite)
