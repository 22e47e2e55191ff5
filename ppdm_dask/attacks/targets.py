"""Whom in the sample the attackers go after, and how often they succeed."""

from collections.abc import Mapping, Sequence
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

Z_95 = 1.959963984540054
CLOSE_ENOUGH = 0.1  # In standard deviations.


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


@dataclass(frozen=True)
class Rate:
    """A share of `people`, with its 95% Wilson interval."""

    rate: float
    low: float
    high: float
    people: int

    @classmethod
    def of(cls, scores: Array) -> Rate:
        """From each person's score, between 0 and 1."""
        n = len(scores)
        if not n:
            return cls(0.0, 0.0, 1.0, 0)
        rate, weight = float(np.mean(scores)), Z_95**2 / n
        centre = (rate + weight / 2) / (1 + weight)
        margin = float(np.sqrt(weight * (rate * (1 - rate) + weight / 4))) / (1 + weight)
        return cls(rate, min(max(centre - margin, 0), rate), max(min(centre + margin, 1), rate), n)

    @classmethod
    def pooled(cls, rates: Sequence[Rate]) -> Rate:
        return cls.of(np.repeat([each.rate for each in rates], [each.people for each in rates]))


def recovered(guess: Array, truth: Array) -> Rate:
    """The share of z-scored values that a guess gets close enough to."""
    return Rate.of((np.abs(guess - truth) <= CLOSE_ENOUGH).mean(axis=1))


def blind_guess(similar: Array) -> Array:
    """One guess for everyone: each column's mean or, as for a flag, its commonest value."""
    guess = similar.mean(axis=0)
    near_mean = (np.abs(similar - guess) <= CLOSE_ENOUGH).sum(axis=0)
    for column, (values, counts) in enumerate(map(np.unique_counts, similar.T)):
        if counts.max() > near_mean[column]:
            guess[column] = values[counts.argmax()]
    return np.asarray(guess)


def most_successful(*rates: Rate) -> Rate:
    return max(rates, key=lambda rate: rate.rate)
