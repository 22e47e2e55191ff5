"""What the noise method leaves for the analyst: an estimate of the original distribution."""

from typing import Any

import dask
import numpy as np

from ppdm_dask.errors import InputError
from ppdm_dask.summary import Array

FINE_BINS = 1_000
MOST_ROUNDS = 1_000


def original_density(noisy: Any, deviation: float, bins: int = 50) -> tuple[Array, Array]:
    """The density and bin edges, as from `numpy.histogram`, of a column before noise was added.

    Iterates Bayes' rule (Agrawal and Srikant, 2000) for normal noise of the given standard
    deviation.

    Args:
        noisy: One released column, in NumPy, pandas or Dask.
        deviation: The standard deviation of the noise that was added.
        bins: How many equal bins the column's range is cut into.

    Example:
        >>> noisy = np.random.default_rng(0).normal(size=1_000)
        >>> density, edges = original_density(noisy, deviation=0.5, bins=20)
        >>> len(density), len(edges)
        (20, 21)
    """
    values = noisy.to_dask_array() if hasattr(noisy, "to_dask_array") else noisy
    values = values if dask.is_dask_collection(values) else np.asarray(values, np.float64)
    if values.ndim != 1 or not deviation > 0 or bins < 1:
        raise InputError("Expected one column, a positive deviation and at least one bin.")
    span = dask.compute(values.min(), values.max())
    if not 0 < span[1] - span[0] < np.inf:
        raise InputError("The column must vary, and hold neither NaN nor infinity.")
    counts, fine = dask.compute(*np.histogram(values, FINE_BINS, span))
    edges = np.linspace(span[0], span[1], bins + 1)

    from scipy.special import ndtr

    seen = ((fine[:-1] + fine[1:]) / 2)[counts > 0]
    likelihood = -np.diff(ndtr((seen[:, None] - edges) / deviation), axis=1)
    shares, observed = np.full(bins, 1 / bins), counts[counts > 0] / counts.sum()
    for _ in range(MOST_ROUNDS):
        before, shares = shares, shares * (observed / (likelihood @ shares) @ likelihood)
        # Going on until nothing changes would fit the sampling error, and give a spiky estimate.
        if np.abs(shares - before).sum() < 0.2 / np.sqrt(counts.sum()):
            break
    return shares / np.diff(edges), edges
