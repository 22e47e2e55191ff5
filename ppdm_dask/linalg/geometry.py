"""Distances between rows, and means of groups of rows."""

import numpy as np

from ppdm_dask.summary import SLAB_ROWS, Array, slabs

MOST_SCORES = 2**20  # At a time.


def squared_norms(points: Array) -> Array:
    return np.einsum("ij,ij->i", points, points)


def squared_distances(points: Array, others: Array) -> Array:
    products = points @ (-2 * others.T)
    products += squared_norms(others)
    products += squared_norms(points)[:, None]
    return np.maximum(products, 0, out=products)


def nearest(
    points: Array, centres: Array, offset: Array | float = 0.0, dtype: type | None = None
) -> Array:
    """For each point, the centre with the least squared distance plus offset.

    The work is done in `dtype`, which by default is the points' own.
    """
    weights = np.vstack([-2 * centres.T, squared_norms(centres) + offset]).astype(
        dtype or points.dtype
    )
    labels = np.empty(len(points), np.intp)
    for rows in slabs(len(points), max(weights.shape), min(MOST_SCORES // len(centres), SLAB_ROWS)):
        padded = np.ones((len(weights), rows.stop - rows.start), weights.dtype)
        padded[:-1] = points[rows].T  # The last row of ones lets the product add the constants.
        np.argmin(padded.T @ weights, axis=1, out=labels[rows])
    return labels


def group_means(points: Array, labels: Array, groups: int) -> Array:
    """Zero for a group with no rows."""
    sums = np.stack([np.bincount(labels, column, groups) for column in points.T], axis=1)
    return sums / np.maximum(np.bincount(labels, minlength=groups), 1)[:, None]


def scatter(points: Array, labels: Array) -> float:
    """The k-means cost: the sum of squared distances to each group's mean."""
    means = group_means(points, labels, labels.max() + 1)
    return float(squared_norms(points - means[labels]).sum())


def frame_of(points: Array) -> tuple[Array, float]:
    """An origin and one unit for all columns, in which float32 keeps the points' shape."""
    return points.mean(axis=0), float(np.ptp(points, axis=0).max()) or 1.0


def in_frame(points: Array, origin: Array, unit: float) -> Array:
    return ((points - origin) * (1 / unit)).astype(np.float32, order="F")


def some_rows(count: int, most: int, rng: np.random.Generator) -> Array:
    """The positions of at most `most` of `count` rows, in random order."""
    return rng.choice(count, min(count, most), replace=False)
