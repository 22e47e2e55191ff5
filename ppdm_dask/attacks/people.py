"""The people in the sample, and which of them the attackers go after."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ppdm_dask.linalg.geometry import some_rows, squared_distances
from ppdm_dask.summary import Array, Moments, slabs, summarise

TARGETS = 1_000
MOST_KNOWN = 1_000
LANDMARKS = 400  # Random rows. The distance to the nearest stands for how isolated a row is.
CROWD = 20  # Kept values that this many rows share are no longer rare.
VALUES_GUESSED = 100_000  # In all, by an attack on values. A wide table needs fewer people for it.
FEWEST_GUESSED = 100


@dataclass(frozen=True, repr=False)
class Targets:
    """The sample's original side, which any number of releases can share."""

    values: Array  # z-scored
    kept: Array  # A code for each row's combination of kept values.
    spans: Mapping[str, slice]  # The columns of `values` that each source column became.
    isolated: Array  # The most isolated 1% of rows.
    known: Array  # Rows that an attacker may know beforehand.
    strangers: Array  # All other rows, in random order.

    @classmethod
    def of(
        cls, original: Array, kept: Array, spans: Mapping[str, slice], rng: np.random.Generator
    ) -> Targets:
        moments = summarise(Moments, original)
        values = original - moments.mean
        values *= np.divide(
            1, moments.deviation, np.zeros(values.shape[1]), where=moments.deviation > 0
        )
        kept = np.unique(kept, return_inverse=True)[1]
        isolated = rng.permutation(_most_isolated(values, kept, rng))[:TARGETS]
        order = rng.permutation(len(values))
        known = order[~np.isin(order, isolated)][: min(MOST_KNOWN, len(values) // 2)]
        strangers = rng.permutation(order[~np.isin(order, known)])
        return cls(values, kept, spans, isolated, known, strangers)

    @property
    def everyone(self) -> Array:
        """A uniform draw of targets."""
        return self.strangers[:TARGETS]

    def at_most(self, count: int) -> int:
        """How many of `count` people to guess the values of, so that width adds little cost."""
        return min(count, max(VALUES_GUESSED // self.values.shape[1], FEWEST_GUESSED))


def _most_isolated(values: Array, kept: Array, rng: np.random.Generator) -> Array:
    """Fewest exact twins first, then the rarest kept values, then the furthest from others."""
    records = np.einsum("ij,j->i", values, rng.standard_normal(values.shape[1])) + kept
    _, record, twins = np.unique(records, return_inverse=True, return_counts=True)
    chosen = some_rows(len(values), LANDMARKS, rng)
    landmarks = values[chosen].astype(np.float32)
    gaps = np.empty(len(values))
    for rows in slabs(len(values), LANDMARKS):
        distances = squared_distances(landmarks, values[rows].astype(np.float32))
        own = np.flatnonzero((chosen >= rows.start) & (chosen < rows.stop))
        distances[own, chosen[own] - rows.start] = np.inf
        gaps[rows] = distances.min(axis=0)
    crowd = np.minimum(np.bincount(kept)[kept], CROWD)
    return np.lexsort([-gaps, crowd, twins[record]])[: -(-len(values) // 100)]
