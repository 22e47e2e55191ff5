"""Which values of a column may be named, when nobody has listed the values that it can take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppdm_dask.privacy.accountant import Accountant
from ppdm_dask.privacy.queries import EVIDENT, noisy_counts
from ppdm_dask.privacy.scales import share_for_columns
from ppdm_dask.summary import Array

NAMING = 0.8  # Of the share. The rest counts the pool.


@dataclass(frozen=True)
class Named:
    codes: Array  # Commonest first.
    shares: Array  # Of each code, then of the pool of rare and missing: 0 unless it is evident.
    missing: float  # The part of all people that has no value: 0 unless it is evident.


def name_values(
    columns: Sequence[Array],
    people: float,
    accountant: Accountant,
    floor: int = 20,
    most: int = 31,
    share: float | None = None,
    others: int = 0,
) -> list[Named]:
    """For each column of codes (-1 for missing), at most `most` that `floor` people or more have.

    This is the Gaussian sparse histogram (Wilkins et al., 2024). With no `share` of the budget
    given, it leaves enough for the scales of `others` more columns.

    >>> from ppdm_dask.privacy.accountant import Budget, Secret
    >>> column = np.repeat([7, 3, 5], [3_000, 2_000, 19])
    >>> name_values([column], 5_019, Accountant(Budget(1, 1e-6), Secret()))[0].codes
    array([7, 3])
    """
    if not columns:
        return []
    share = share or share_for_columns(len(columns), others, people, accountant)
    tallies = [np.unique_counts(column[column >= 0]) for column in columns]
    candidates = [tally.values[tally.counts >= floor] for tally in tallies]
    # Counted from the floor, a value that one person makes a candidate has a count of 1.
    excess = np.concatenate([tally.counts[tally.counts >= floor] - floor + 1 for tally in tallies])
    sensitivity = math.sqrt(len(columns))
    noisy = accountant.gaussian("values", excess, sensitivity, NAMING * share)
    threshold = accountant.threshold(sensitivity, NAMING * share, len(columns))
    lots = accountant.uniform(f"ties {len(accountant.entries)}", len(noisy))

    named, counts = [], []
    edges = np.cumsum([len(codes) for codes in candidates])[:-1]
    for codes, count, lot in zip(
        candidates, np.split(noisy, edges), np.split(lots, edges), strict=True
    ):
        best = np.lexsort((lot, -count))[: min(most, np.count_nonzero(count > threshold))]
        named.append(codes[best])
        counts.append(count[best] + floor - 1)

    cells = [np.where(c < 0, 2, ~np.isin(c, n)) for c, n in zip(columns, named, strict=True)]
    pools, sigma = noisy_counts("pools", cells, [3] * len(cells), accountant, (1 - NAMING) * share)
    return [_named(people, sigma, *found) for found in zip(named, counts, pools, strict=True)]


def _named(people: float, sigma: float, codes: Array, counts: Array, pools: Array) -> Named:
    _, rare, missing = np.where(pools > EVIDENT * sigma, pools, 0)
    counts = np.append(counts, rare + missing if len(codes) else max(people, missing, 1))
    return Named(codes, counts / counts.sum(), float(missing / counts.sum()))
