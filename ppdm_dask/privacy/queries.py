"""The three questions that are asked of the data. Each bounds one person's part by construction."""

import math
from collections.abc import Sequence

import numpy as np

from ppdm_dask.linalg.geometry import squared_norms
from ppdm_dask.privacy.accountant import Accountant
from ppdm_dask.summary import Array

EVIDENT = 3.0  # Deviations of noise, past which a count that was looked for is believed.
ROUNDING = 1 - 2.0**-12  # Rows are clipped this far inside the ball, for float32's errors.


def noisy_counts(
    name: str, cells: Sequence[Array], sizes: Sequence[int], accountant: Accountant, share: float
) -> tuple[list[Array], float]:
    """Histograms, and their noise's deviation. A person is in one of `sizes[i]` cells of each."""
    counts = [np.bincount(cell, minlength=size) for cell, size in zip(cells, sizes, strict=True)]
    sensitivity = math.sqrt(len(counts))
    noisy = accountant.gaussian(name, np.concatenate(counts), sensitivity, share)
    return np.split(noisy, np.cumsum(sizes)[:-1]), accountant.deviation(sensitivity, share)


def noisy_sums(
    name: str, groups: Sequence[Array], accountant: Accountant, share: float
) -> tuple[Array, float]:
    """Each group's sum of rows clipped to length 1. A person is one row of one group."""
    sums = [_clipping(rows) @ rows.astype(np.float64, copy=False) for rows in groups]
    return accountant.gaussian(name, sums, 1, share), accountant.deviation(1, share)


def noisy_products(
    name: str, groups: Sequence[Array], accountant: Accountant, share: float
) -> tuple[Array, float]:
    """Each group's sum of outer products of rows clipped to length 1 (Dwork et al., 2014).

    Averaging with the transpose leaves the noise off the diagonal at the deviation returned.
    """
    clipped = (rows * _clipping(rows)[:, None] for rows in groups)
    noisy = accountant.gaussian(name, [rows.T @ rows for rows in clipped], 1, share)
    return (noisy + noisy.mT) / 2, accountant.deviation(1, share) / math.sqrt(2)


def _clipping(rows: Array) -> Array:
    """What to multiply each row by, in float64, so that sums of millions stay exact enough."""
    return ROUNDING / np.sqrt(np.maximum(squared_norms(rows), 1), dtype=np.float64)


def onto_simplex(points: Array) -> Array:
    """The nearest vectors, along the last axis, that are not negative and add up to 1."""
    excess = np.cumsum(-np.sort(-points), axis=-1) - 1
    cut = (excess / np.arange(1, points.shape[-1] + 1)).max(axis=-1, keepdims=True)
    return np.asarray(np.maximum(points - cut, 0))
