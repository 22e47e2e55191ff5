"""The four questions that are asked of the data. Each bounds one person's part by construction."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ppdm_dask.linalg.geometry import nearest, squared_norms
from ppdm_dask.privacy.accountant import Accountant
from ppdm_dask.summary import Array, slabs

EVIDENT = 3.0  # Deviations of noise, past which a count that was looked for is believed.
ROUNDING = 1 - 2.0**-12  # Rows are clipped this far inside the ball, for the rounding of sums.


def noisy_counts(
    name: str, cells: Sequence[Array], sizes: Sequence[int], accountant: Accountant, share: float
) -> tuple[list[Array], float]:
    """Histograms, and their noise's deviation. A person is in one of `sizes[i]` cells of each."""
    counts = [np.bincount(cell, minlength=size) for cell, size in zip(cells, sizes, strict=True)]
    sensitivity = math.sqrt(len(counts))
    noisy = accountant.gaussian(name, np.concatenate(counts), sensitivity, share)
    return np.split(noisy, np.cumsum(sizes)[:-1]), accountant.deviation(sensitivity, share)


def noisy_sparse_counts(
    name: str,
    cells: Sequence[Array],
    counted: Sequence[Array],
    sizes: Sequence[int],
    accountant: Accountant,
    share: float,
) -> tuple[list[Array], float]:
    """Histograms in which a person who is `counted` in m of them weighs 1 / sqrt(m) in each.

    The noise doesn't grow with the number of histograms, which suits things that few people have.
    """
    weights = ROUNDING / np.sqrt(np.maximum(sum(counted, np.zeros(len(cells[0]), np.int32)), 1))
    counts = [
        np.bincount(cell[rows], weights[rows], size)
        for cell, rows, size in zip(cells, counted, sizes, strict=True)
    ]
    noisy = accountant.gaussian(name, np.concatenate(counts), 1, share)
    return np.split(noisy, np.cumsum(sizes)[:-1]), accountant.deviation(1, share)


def noisy_sums(
    name: str,
    rows: Array,
    accountant: Accountant,
    share: float,
    labels: Array | None = None,
    groups: int = 1,
) -> tuple[Array, float]:
    """Each group's sum of rows clipped to length 1. A person is one row, in one group."""
    sums = np.zeros((groups, rows.shape[1]))
    for group, own, factors in _clipped(rows, labels, groups):
        sums[group] += factors @ own
    return accountant.gaussian(name, sums, 1, share), accountant.deviation(1, share)


def noisy_products(
    name: str,
    rows: Array,
    accountant: Accountant,
    share: float,
    labels: Array | None = None,
    groups: int = 1,
) -> tuple[Array, float]:
    """Each group's sum of outer products of rows clipped to length 1 (Dwork et al., 2014).

    Averaging with the transpose leaves the noise off the diagonal at the deviation returned.
    """
    products = np.zeros((groups, rows.shape[1], rows.shape[1]))
    for group, own, factors in _clipped(rows, labels, groups):
        own *= factors[:, None]
        products[group] += own.T @ own
    noisy = accountant.gaussian(name, products, 1, share)
    return (noisy + noisy.mT) / 2, accountant.deviation(1, share) / math.sqrt(2)


def _clipped(rows: Array, labels: Array | None, groups: int) -> Iterator[tuple[int, Array, Array]]:
    """Pieces of each group's rows, in float64, with the factors that clip them to length 1."""
    members = [rows]
    if labels is not None:
        order = labels.astype(np.min_scalar_type(groups)).argsort(kind="stable")
        members = np.split(rows.take(order, 0), np.bincount(labels, minlength=groups).cumsum()[:-1])
    for group, whole in enumerate(members):
        for piece in slabs(*whole.shape):
            own = whole[piece].astype(np.float64)
            lengths = np.sqrt(squared_norms(own))
            if not np.isfinite(lengths).all():  # Such a row would show through any noise.
                own[~np.isfinite(lengths)] = 0
            yield group, own, ROUNDING / np.fmax(lengths, 1)


def assign(points: Array, centres: Array, offset: Array | float = 0.0) -> Array:
    """Each person's nearest centre.

    A matrix product rounds a row by its position. In float32, one more person would now and then
    move others to another centre, so products of people's rows are made in float64.
    """
    return nearest(points, centres, offset, np.float64)


def project(points: Array, axes: Array) -> Array:
    """People's rows along the axes, rounded to float32 only at the end, as `assign` explains."""
    projected = np.empty((len(points), axes.shape[1]), np.float32)
    for rows in slabs(*points.shape):
        projected[rows] = points[rows].astype(np.float64) @ axes
    return projected


def denoised(matrix: Array, sigma: float) -> tuple[Array, Array]:
    """The eigenvalues and vectors of a symmetric matrix that has noise of `sigma` in each element.

    Noise pushes eigenvalues apart, and this draws them back (Bun et al., 2016).
    """
    values, vectors = np.linalg.eigh(matrix)
    gaps = (values[:, None] - values) / sigma
    return values - 2 * sigma * (gaps / (gaps**2 + 4)).sum(axis=1), vectors


def onto_simplex(points: Array) -> Array:
    """The nearest vectors, along the last axis, that are not negative and add up to 1."""
    excess = np.cumsum(-np.sort(-points), axis=-1) - 1
    cut = (excess / np.arange(1, points.shape[-1] + 1)).max(axis=-1, keepdims=True)
    return np.asarray(np.maximum(points - cut, 0))
