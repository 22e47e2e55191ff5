"""Running passes on Dask: on this machine's cores, or on a cluster."""

from ppdm_dask.engine.connect import connect
from ppdm_dask.engine.runner import Runner

__all__ = ["Runner", "connect"]
