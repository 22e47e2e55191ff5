"""The attacker who knows only the population."""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.attacks.exposure import Exposure
from ppdm_dask.attacks.targets import Rate, blind_guess, most_successful, recovered
from ppdm_dask.linalg.qr import RFactor
from ppdm_dask.summary import Array

ROWS = 4_000


@dataclass(frozen=True)
class PopulationAttack:
    """The share of values recovered by each way, and by one guess for everyone."""

    recovered: Rate
    by_quantiles: Rate | None  # None if the release has a different number of columns.
    by_axes: Rate
    baseline: Rate


def attack(exposure: Exposure) -> PopulationAttack | None:
    """Knows nobody in the release, but has a sample of similar people: a census, or a survey.

    Matches each column's quantiles to the sample's, which undoes a monotone map, and aligns the
    principal axes, which undoes a rotation (Liu, Giannella and Kargupta, 2006).
    None if the table is too small to split.
    """
    people = exposure.people
    half = min(4 * people.at_most(ROWS // 4), len(people.strangers) // 2)
    if half < 2:
        return None
    similar, targets = people.values[people.strangers[:half]], people.strangers[half : 2 * half]
    released, truth = exposure.released[targets], people.values[targets]
    by_axes, by_quantiles = recovered(_align_axes(released, similar), truth), None
    if released.shape == similar.shape:
        guesses = (_match_quantiles(sign * released, similar) for sign in (1, -1))
        by_quantiles = most_successful(*(recovered(guess, truth) for guess in guesses))
    return PopulationAttack(
        most_successful(by_axes, by_quantiles or by_axes),
        by_quantiles,
        by_axes,
        baseline=recovered(blind_guess(similar), truth),
    )


def _match_quantiles(released: Array, similar: Array) -> Array:
    guess = np.empty(released.shape, order="F")
    for column, (seen, reference) in enumerate(zip(released.T, similar.T, strict=True)):
        _, value, counts = np.unique(seen, return_inverse=True, return_counts=True)
        guess[:, column] = np.sort(reference)[np.cumsum(counts) - counts // 2 - 1][value]
    return guess


def _align_axes(released: Array, similar: Array) -> Array:
    (scores, _), (_, axes) = _principal(released), _principal(similar)
    shared = min(scores.shape[1], len(axes))
    return similar.mean(axis=0) + scores[:, :shared] @ axes[:shared]


def _principal(rows: Array) -> tuple[Array, Array]:
    """Scores of unit length, and axes that scale them back. Skewness tells each axis's sign."""
    factor = RFactor.of(rows)
    lengths, axes = factor.svd(centred=True)
    real = lengths > lengths[0] * 1e-6
    scores = (rows - factor.mean) @ (axes[real].T / lengths[real])
    signs = np.where((scores * scores * scores).sum(axis=0) < 0, -1, 1)
    return scores * signs, axes[real] * (signs * lengths[real])[:, None]
