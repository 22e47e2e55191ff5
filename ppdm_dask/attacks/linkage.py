"""Distance-based record linkage: picking a person's row out of all the released rows."""

from collections.abc import Callable

import numpy as np

from ppdm_dask.linalg.geometry import squared_distances, squared_norms
from ppdm_dask.summary import SLAB_CELLS, Array, slabs

CHUNK = 1_024  # Rows that are looked at together; fewer if they are wide.
ROUNDING = 2e-7  # Of float32, in which releases are written and these rows are held.


class RecordLinkage:
    """Released rows as an attacker views them, sorted along one line so that few need a look."""

    def __init__(self, released: Array, kept: Array, view: Callable[[Array], Array]) -> None:
        self._view, self._kept = view, kept
        width = view(released[:1]).shape[1]
        line = np.sin(np.arange(1, width + 1) ** 2)  # Not along any axis.
        self._line = line / np.linalg.norm(line)
        points, along = np.empty((len(released), width), np.float32), np.empty(len(released))
        for rows in slabs(*points.shape):
            points[rows] = view(released[rows])
            along[rows] = np.einsum("ij,j->i", points[rows], self._line)
        self._ends = along.min(), along.max()
        # Each combination of kept values gets a stretch of the line to itself.
        self._stretch = 3 * float(np.ptp(along)) or 1.0
        self._places, first, self._point_of, self._copies = np.unique(
            along + kept * self._stretch, return_index=True, return_inverse=True, return_counts=True
        )
        self._points, self._point_kept = points[first], kept[first]

    def scores(self, guesses: Array, targets: Array) -> Array:
        """For each target, 1/t if theirs is one of the t rows nearest to the guess, else 0.

        A row can only beat the target's own if it lies within that one's distance of the guess.
        Projecting on a line never lengthens a distance, so every such row is in one stretch of
        the sorted rows (Friedman, Baskett and Shustek, 1975). Only that stretch is searched, and
        only until a nearer row is found.
        """
        guesses, kept = self._view(guesses), self._kept[targets]
        own = self._points[self._point_of[targets]].astype(np.float64)
        distance = squared_norms(guesses - own)
        # Rounding moves each row a little, and so each distance by up to this much.
        blur = ROUNDING * np.sqrt(squared_norms(own) + squared_norms(guesses))
        slack = blur * (np.sqrt(distance) + 10 * blur)
        margin = 1e-9 * self._stretch
        along, radius = guesses @ self._line, np.sqrt(distance + slack) + margin
        low = np.maximum(along - radius, self._ends[0] - margin) + kept * self._stretch
        high = np.minimum(along + radius, self._ends[1] + margin) + kept * self._stretch
        first, last = self._places.searchsorted(low), self._places.searchsorted(high, "right")
        tied = np.zeros(len(targets))
        for chunk in slabs(
            len(self._points), max(guesses.shape[1], SLAB_CELLS // CHUNK), CHUNK // 8
        ):
            asking = np.flatnonzero((first < chunk.stop) & (last > chunk.start))
            if not len(asking):
                continue
            distances = squared_distances(guesses[asking], self._points[chunk].astype(np.float64))
            if self._point_kept[-1]:
                distances[kept[asking, None] != self._point_kept[chunk]] = np.inf
            lead = distances.min(axis=1) - distance[asking]
            last[asking[lead < -slack[asking]]] = -1  # Someone else is nearer: look no further.
            level = np.abs(lead) <= slack[asking]
            within = distances[level] <= (distance + slack)[asking[level], None]
            tied[asking[level]] += within @ self._copies[chunk]
        return np.where(last < 0, 0, 1 / np.maximum(tied, 1))
