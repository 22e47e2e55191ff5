"""From a table to numbers to cluster on. It is exact, and the same for drawn rows and real ones."""

from ppdm_dask.encoding.choosing import choose_encoding, fit_encoding, followed
from ppdm_dask.encoding.encoding import Encoding

__all__ = ["Encoding", "choose_encoding", "fit_encoding", "followed"]
