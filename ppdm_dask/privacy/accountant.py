"""The budget, and all noise. The accounts are kept in Gaussian differential privacy.

A Gaussian mechanism with L2 sensitivity s and deviation sigma is mu-GDP for mu = s / sigma, and
the squares of mu add up (Dong, Roth and Su, 2022), even if each is chosen after seeing the earlier
answers, as long as their sum is capped beforehand (Smith and Thakurta, 2022).
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ppdm_dask.errors import InputError
from ppdm_dask.keys.secret import Secret
from ppdm_dask.summary import Array

THRESHOLDS = 1 / 4  # Their part of delta. The rest is the Gaussian mechanism's.
GRID_BITS = 10  # Answers are rounded to about a thousandth of their noise (Mironov, 2012).
MOST_EPSILON = 200  # Past this, the normal tails below would underflow.
SLACK = 1e-9  # Held back from mu squared, for the rounding of shares that add up to 1.


@dataclass(frozen=True)
class Budget:
    """What one release may spend on a person: (epsilon, delta)-differential privacy."""

    epsilon: float
    delta: float

    def __post_init__(self) -> None:
        if not (0 < self.epsilon < math.inf and 0 < self.delta < 1):
            raise InputError("Epsilon must be above 0, and delta between 0 and 1.")


class Question(NamedTuple):
    """One noisy answer, in the accounts."""

    name: str
    sensitivity: float
    share: float
    sigma: float


class Accountant:
    """Hands out the noise of one release, and refuses to overspend.

    `secret` must be fresh for each release. `batch` counts a key's releases from 1.

    >>> accountant = Accountant(Budget(1, 1e-6), Secret())
    >>> people = accountant.gaussian("people", 5_000, sensitivity=1, share=0.25)
    >>> accountant.remaining
    0.75
    """

    def __init__(self, budget: Budget, secret: Secret, batch: int = 1) -> None:
        self.budget = budget
        self.batch = batch
        self.entries: list[Question] = []
        self._secret = secret
        self._thresholds = 0.0
        self._mu_squared = mu_squared(budget) * (1 - 2 * SLACK)

    @property
    def remaining(self) -> float:
        """The share of the budget that is left."""
        return max(1 - math.fsum(entry.share for entry in self.entries), 0.0)

    @property
    def spent(self) -> float:
        """Mu squared, so far."""
        return math.fsum((entry.sensitivity / entry.sigma) ** 2 for entry in self.entries)

    def deviation(self, sensitivity: float, share: float) -> float:
        """Of the noise that `gaussian` would add to each element."""
        return sensitivity / math.sqrt(share * self._mu_squared)

    def gaussian(self, name: str, statistic: ArrayLike, sensitivity: float, share: float) -> Array:
        """`statistic` with noise, for `share` of the whole budget.

        `sensitivity` bounds the L2 norm of its change when one person is added or removed. Every
        statistic passes through here, so a test may override this to record or replay them.
        """
        if not (share > 0 and math.fsum(entry.share for entry in self.entries) + share < 1 + SLACK):
            raise ValueError(f"{name!r} asks for {share:g} of the budget, of {self.remaining:g}.")
        exact = np.asarray(statistic, np.float64)
        sigma = self.deviation(sensitivity, share)
        first, second = self.uniform(f"noise {len(self.entries)}", 2 * exact.size).reshape(2, -1)
        normal = np.sqrt(-2 * np.log(first)) * np.cos(2 * np.pi * second)  # Box and Muller, 1958.
        self.entries.append(Question(name, sensitivity, share, sigma))
        grid = 2.0 ** (math.floor(math.log2(sigma)) - GRID_BITS)
        # Adding zero turns -0.0, which would tell the sign before rounding, into 0.0.
        return np.asarray(np.rint((exact + sigma * normal.reshape(exact.shape)) / grid) * grid + 0)

    def threshold(self, sensitivity: float, share: float, counts: int) -> float:
        """What a noisy count must exceed to be shown, if it may be there for one person alone.

        One person may bring `counts` such counts of 1. The chance that any passes is `share` of
        this batch's part of delta; the parts 1/2, 1/6, 1/12... of all batches add up to 1.
        """
        self._thresholds += share
        if self._thresholds > 1:
            raise ValueError("The thresholds ask for more than their part of delta.")
        delta = share * THRESHOLDS * self.budget.delta / (self.batch * (self.batch + 1))
        margin = 2.0**-GRID_BITS - NormalDist().inv_cdf(delta / counts)
        return 1 + margin * self.deviation(sensitivity, share)

    def uniform(self, purpose: str, count: int) -> Array:
        """Unpredictable numbers in (0, 1], from AES in counter mode. Use each purpose once."""
        return (self._secret.derive("uniform", self.batch, purpose).words(count) + 0.5) / 2.0**64

    def rng(self, purpose: str) -> np.random.Generator:
        """For randomness that could be published without harm."""
        return self._secret.rng("public", self.batch, purpose)


class Noiseless(Accountant):
    """Gives exact answers, and so protects nobody."""

    def __init__(self) -> None:
        super().__init__(Budget(MOST_EPSILON, 0.5), Secret.from_seed(0))

    def deviation(self, sensitivity: float, share: float) -> float:
        return 0.0

    def gaussian(self, name: str, statistic: ArrayLike, sensitivity: float, share: float) -> Array:
        return np.asarray(statistic, np.float64)

    def threshold(self, sensitivity: float, share: float, counts: int) -> float:
        return 0.0


def mu_squared(budget: Budget) -> float:
    """The most that the squares of mu may add up to within `budget`."""
    epsilon, delta = min(budget.epsilon, MOST_EPSILON), budget.delta * (1 - THRESHOLDS)
    return _boundary(lambda mu: _delta(epsilon, mu) > delta)[0] ** 2


def total_epsilon(mu_squares: Iterable[float], delta: float) -> float:
    """The epsilon of a key's batches together, given what each spent.

    >>> batches = [mu_squared(Budget(1, 1e-6))] + 364 * [mu_squared(Budget(0.3, 1e-6))]
    >>> round(total_epsilon(batches, 1e-6), 1)
    7.7
    """
    mu = math.sqrt(math.fsum(mu_squares))
    if not mu:
        return 0.0
    return _boundary(lambda epsilon: _delta(epsilon, mu) <= delta * (1 - THRESHOLDS))[1]


def _delta(epsilon: float, mu: float) -> float:
    """Of a mu-GDP mechanism (Dong, Roth and Su, 2022, Corollary 2.13), or more if it underflows."""
    above, below = (math.erfc((epsilon / mu + half) / 2**0.5) / 2 for half in (-mu / 2, mu / 2))
    return above - (math.exp(epsilon + math.log(below)) if below > 1e-300 else 0)


def _boundary(holds: Callable[[float], bool]) -> tuple[float, float]:
    """Two close numbers, between which `holds` turns true."""
    low, high = 0.0, 1.0
    while not holds(high):
        low, high = high, 2 * high
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return low, high
