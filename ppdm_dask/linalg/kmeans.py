"""k-means for the sample. Starts compete on a few thousand rows, and only the winner sees all."""

import numpy as np

from ppdm_dask.linalg.geometry import (
    frame_of,
    group_sums,
    in_frame,
    nearest,
    some_rows,
    squared_distances,
    squared_norms,
)
from ppdm_dask.summary import Array

TRIAL_ROWS = 3_000
JURY_ROWS = 15_000  # More than the starts saw, or luck would choose between near-equal optima.
MOST_ROUNDS = 50
SETTLED = 1e-3  # The share of rows that may still be moving.


def kmeans(points: Array, clusters: int, rng: np.random.Generator, starts: int = 10) -> Array:
    """The centres; fewer than `clusters` if there are fewer distinct points."""
    origin, unit = frame_of(points)
    scaled = in_frame(points, origin, unit)
    trial = scaled[some_rows(len(points), max(TRIAL_ROWS, 20 * clusters), rng)]
    attempts = [_lloyd(trial, _spread_out(trial, clusters, rng)) for _ in range(starts)]
    jury = np.asfortranarray(scaled[:: -(-len(points) // JURY_ROWS)])
    best = min(attempts, key=lambda centres: squared_distances(centres, jury).min(axis=0).sum())
    return _lloyd(scaled, best).astype(np.float64) * unit + origin


def _spread_out(points: Array, clusters: int, rng: np.random.Generator) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007)."""
    chosen = [int(rng.integers(len(points)))]
    norms = squared_norms(points)

    def distances_from(rows: Array | list[int]) -> Array:
        distances = norms[rows, None] + norms - 2 * points[rows] @ points.T
        return np.where(distances > 1e-6 * norms, distances, 0)  # Less is float32's rounding.

    gaps = distances_from(chosen)[0]
    while len(chosen) < clusters and gaps.any():
        cumulative = np.cumsum(gaps, dtype=np.float64)
        candidates = cumulative.searchsorted(rng.random(4) * cumulative[-1])
        options = np.minimum(gaps, distances_from(candidates))
        best = options.sum(axis=1).argmin()
        chosen.append(int(candidates[best]))
        gaps = options[best]
    return points[chosen]


def _lloyd(points: Array, centres: Array) -> Array:
    count = len(centres)
    labels = nearest(points, centres)
    sums = group_sums(points, labels, count).astype(np.float64)
    moved = np.arange(len(points))
    for rounds_left in reversed(range(MOST_ROUNDS)):
        sizes = np.bincount(labels, minlength=count)[:, None]
        centres = np.where(sizes, sums / np.maximum(sizes, 1), centres).astype(points.dtype)
        if len(moved) <= SETTLED * len(points) or not rounds_left:
            break
        before, labels = labels, nearest(points, centres)
        moved = np.flatnonzero(before != labels)
        movers = points[moved]
        sums += group_sums(movers, labels[moved], count) - group_sums(movers, before[moved], count)
    return centres
