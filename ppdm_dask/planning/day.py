"""The day on which a table's events end, from noisy counts of the day of each person's last one.

The latest date itself would give one person away. So this finds the last long span that has many
people. Every day from there on is a candidate for the end, and a few rounds of counts weigh the
candidates, each round with its bins where the end is then likely to be.
"""

import numpy as np

from ppdm_dask.columns.kinds import Date
from ppdm_dask.columns.values import DAY
from ppdm_dask.people.days import STRAYS
from ppdm_dask.planning.budget import share_for
from ppdm_dask.privacy.curator import LAST_EVENT
from ppdm_dask.privacy.wall import Cells, Wall
from ppdm_dask.summary import Array

SPAN = 512  # Days.
SPANS = -25_600 + SPAN * np.arange(361)  # Their edges, from the year 1899 to 2404.
EVIDENT = 5.3  # Deviations of the noise, which an empty span shows in one run of 50,000.
ROUNDS, BINS = 4, 12
SPAN_NOISE, BIN_NOISE = 1 / 50, 1 / 600  # As parts of the people.
MOST_SHARE = 0.04  # Of what is left, for each question.
UNEVEN = 0.5  # How far a bin's people may be from those of a steady rate, as a part of them.
TAILS = 4  # The degrees of freedom of that error, since a sale or a holiday makes a large one.


def find_last_day(wall: Wall) -> int:
    days = np.floor(wall.numbers(Date(name=LAST_EVENT)) / DAY)

    def count(edges: Array, precision: float) -> tuple[Array, float]:
        cells = Cells(days.bin(edges) - 1, len(edges) - 1)
        share = share_for(wall, 1, precision, MOST_SHARE)
        [counts], noise = wall.counts("last day", [cells], share)
        return counts, max(noise, 1)

    counts, noise = count(SPANS, SPAN_NOISE)
    evident = np.flatnonzero(counts > max(EVIDENT * noise, STRAYS * wall.people))
    span = evident[-1] if len(evident) else counts.argmax()
    ends = SPANS[span] + np.arange(2 * SPAN)
    rates = max(counts[span], 1) * np.geomspace(1 / (8 * SPAN), 1, 16)  # People a day.
    scores = np.zeros((len(rates), len(ends)))
    for number in range(ROUNDS):
        edges = _edges(ends, scores)
        scores += _log_likelihood(rates, ends, edges, *count(edges, BIN_NOISE))
        if not number:  # These bins were wide, and say little of the rate near the end.
            scores[:] = np.logaddexp.reduce(scores)
    return int(_quantiles(ends, scores, 0.5))


def _quantiles(ends: Array, scores: Array, ranks: Array | float) -> Array:
    below = np.exp(scores - scores.max()).sum(axis=0).cumsum()
    return np.asarray(ends[below.searchsorted(ranks * below[-1])])


def _edges(ends: Array, scores: Array) -> Array:
    """Of bins that are equally likely to hold the end, after one that surely has people."""
    edges = np.unique(_quantiles(ends, scores, np.linspace(0.005, 0.995, BINS)))
    return np.r_[edges[0] - max(np.ptp(edges) // BINS, 1), edges, edges[-1] + 1]


def _log_likelihood(rates: Array, ends: Array, edges: Array, counts: Array, noise: float) -> Array:
    """For each rate and each end: of these counts, if people come at that rate until that end."""
    expected = rates[:, None, None] * (ends[:, None] + 1 - edges[:-1]).clip(0, np.diff(edges))
    spread = np.hypot(noise, UNEVEN * expected)
    misfit = (TAILS + 1) / 2 * np.log1p(((counts - expected) / spread) ** 2 / TAILS)
    return np.asarray(-(misfit + np.log(spread)).sum(axis=-1))
