"""Tall-skinny factorisations as tree reductions, and the geometry that the other parts share."""

from ppdm_dask.linalg.tall import lu, svd

__all__ = ["lu", "svd"]
