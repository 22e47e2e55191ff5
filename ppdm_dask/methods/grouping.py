"""Dividing sampled rows into tight groups, none of them thin."""

import heapq

import numpy as np

from ppdm_dask.linalg.geometry import group_means, nearest, squared_norms
from ppdm_dask.summary import Array

BALANCING_ROUNDS = 3
BIDS_PER_GROUP = 30


def cut(points: Array, size: int, most: int) -> Array:
    """Group labels, from cutting the loosest group in two for as long as one can be cut."""
    points = np.ascontiguousarray(points)
    labels = np.zeros(len(points), np.intp)
    loosest = [(0.0, 0, np.arange(len(points)))]
    count = 1
    while loosest and count < most:
        _, label, rows = heapq.heappop(loosest)
        far_side = _two_means(points[rows], size)
        if far_side is None:
            continue
        labels[rows[far_side]] = count
        for half_label, half in ((label, rows[~far_side]), (count, rows[far_side])):
            if len(half) >= 2 * size:
                error = squared_norms(_centred(points[half])).sum()
                heapq.heappush(loosest, (-float(error), half_label, half))
        count += 1
    return labels


def balance(points: Array, labels: Array, size: int) -> tuple[Array, Array]:
    """A site near each group, and an offset to its distances that makes `size` points pick it."""
    for _ in range(BALANCING_ROUNDS):
        used, labels = np.unique(labels, return_inverse=True)
        sites = group_means(points, labels, len(used)).astype(np.float64)
        offsets, labels = _auction(points, sites, size)
    while True:  # Identical rows move together, which can leave a site thin for good.
        counts = np.bincount(nearest(points, sites, offsets), minlength=len(sites))
        thin = np.flatnonzero(counts < size)
        if not len(thin):
            return sites, offsets
        worst = thin[np.argsort(counts[thin], kind="stable")[: len(thin) // 4 + 1]]
        sites, offsets = np.delete(sites, worst, axis=0), np.delete(offsets, worst)


def _centred(points: Array) -> Array:
    return points - np.ones(len(points), points.dtype) @ points / len(points)


def _two_means(points: Array, size: int) -> Array | None:
    """One side of a cut with `size` points or more on each; None if there is no such cut."""
    points = _centred(points)
    direction = points[squared_norms(points).argmax()]
    for _ in range(4):  # Power iteration, toward the principal axis.
        direction = (points @ direction) @ points
        direction /= np.abs(direction).max() or 1
    side = _refined_cut(points, direction, size)
    if side is None and len(points) >= 2 * size:
        # That axis may only set an outlier apart. So try the column in which the rest differ most.
        inner = np.sort(points, axis=0)[[size - 1, -size]]
        side = _refined_cut(
            points,
            np.eye(points.shape[1], dtype=points.dtype)[np.ptp(inner, axis=0).argmax()],
            size,
        )
    return side


def _refined_cut(points: Array, direction: Array, size: int) -> Array | None:
    """Cuts across `direction` where that lowers the squared error most, then between the means."""
    side = None
    for _ in range(3):
        along = points @ direction
        ordered = np.sort(along).astype(np.float64)
        below = np.arange(size, len(points) - size + 1)
        gain = np.cumsum(ordered)[below - 1] ** 2 / (below * (len(points) - below))
        gain[ordered[below] - ordered[below - 1] <= 1e-6 * (ordered[-1] - ordered[0])] = 0
        if not gain.any():
            break
        side = along >= ordered[below[gain.argmax()]]
        direction = side.astype(points.dtype) @ points
    return side


def _auction(points: Array, sites: Array, size: int) -> tuple[Array, Array]:
    """Offsets under which every site is the nearest to `size` points, and each point's site.

    This is assignment with lower bounds, solved as in Bertsekas's auction algorithm (1988). A
    point pays its squared distance to its site, plus that site's offset. The thinnest site lowers
    its offset just enough to undercut what `size` points now pay, which may thin another site,
    and so on. Every bid goes a margin further than it must, so that the bidding ends.
    """
    labels = nearest(points, sites)
    counts = np.bincount(labels, minlength=len(sites))
    offsets = np.zeros(len(sites))
    norms, narrow = squared_norms(points), sites.astype(points.dtype)
    paid = squared_norms(points - narrow[labels])
    # The second term outweighs rounding. An outlier must not set the pace for everyone else.
    typical = [np.minimum(each, np.quantile(each, 0.99)).mean() for each in (paid, norms)]
    margin = 0.02 * typical[0] + 1e-5 * typical[1]
    for bid in range(BIDS_PER_GROUP * len(sites)):
        site = counts.argmin()
        if counts[site] >= size:
            break
        distances = norms - 2 * (points @ narrow[site]) + narrow[site] @ narrow[site]
        prices = np.partition(distances - paid, size)
        enough, next_dearest = prices[:size].max(), prices[size]
        # With hardly a row to spare, generous bids never settle, so later ones take none extra.
        is_late = bid > BIDS_PER_GROUP * len(sites) // 2 and next_dearest > enough
        offsets[site] = -enough - (min(margin, (next_dearest - enough) / 2) if is_late else margin)
        offer = distances + offsets[site]
        won = np.flatnonzero(offer < paid)
        counts -= np.bincount(labels[won], minlength=len(sites))
        counts[site] += len(won)
        labels[won], paid[won] = site, offer[won]
    return offsets, labels
