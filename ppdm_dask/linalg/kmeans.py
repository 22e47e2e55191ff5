"""k-means for the sample. Starts compete on a few thousand rows, and only the winner sees all."""

import numpy as np

from ppdm_dask.linalg.geometry import (
    frame_of,
    group_means,
    group_sums,
    in_frame,
    nearest,
    some_rows,
    squared_distances,
    squared_norms,
)
from ppdm_dask.summary import Array, slabs

TRIAL_ROWS = 3_000
JURY_ROWS = 15_000  # More than the starts saw, or luck would choose between near-equal optima.
SPARE_AXES = 12
MOST_ROUNDS = 50
SETTLED = 1e-3  # The share of rows that may still be moving.


def kmeans(points: Array, clusters: int, rng: np.random.Generator, starts: int = 10) -> Array:
    """The centres; fewer than `clusters` if there are fewer distinct points."""
    origin, unit = frame_of(points)
    scaled = in_frame(points, origin, unit)
    trial = scaled[some_rows(len(points), max(TRIAL_ROWS, 20 * clusters), rng)]
    attempts = _attempts(trial, clusters, starts, rng)
    jury = scaled[:: -(-len(points) // JURY_ROWS)]
    best = attempts[np.argmin(_costs(attempts, jury))] if starts > 1 else attempts[0]
    return _lloyd(scaled, best).astype(np.float64) * unit + origin


def _attempts(points: Array, clusters: int, starts: int, rng: np.random.Generator) -> list[Array]:
    """Each start's centres. Wide rows are clustered along their leading principal axes.

    The best k centres lie close to the span of the first k axes (Drineas et al., 2004).
    """
    rank = 2 * clusters + SPARE_AXES
    if starts == 1 or points.shape[1] < 3 * rank:
        return [_lloyd(points, _spread_out(points, clusters, rng)) for _ in range(starts)]
    axes = rng.standard_normal((points.shape[1], rank), np.float32)
    for _ in range(2):  # Power iteration (Halko, Martinsson and Tropp, 2011).
        axes = np.linalg.qr(points.T @ (points @ axes))[0]
    scores = points @ axes
    found = (nearest(scores, centres) for centres in _attempts(scores, clusters, starts, rng))
    numbered = (np.unique(labels, return_inverse=True)[1] for labels in found)
    return [group_means(points, own, own.max() + 1).astype(np.float32) for own in numbered]


def _costs(attempts: list[Array], points: Array) -> Array:
    centres, ends = np.vstack(attempts), np.cumsum([len(each) for each in attempts])
    costs = np.zeros(len(attempts))
    for rows in slabs(len(points), len(centres), fewest=1):
        distances = squared_distances(centres, np.asfortranarray(points[rows]))
        costs += [own.min(axis=0).sum() for own in np.split(distances, ends[:-1])]
    return costs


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
