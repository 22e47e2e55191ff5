"""How well two labellings of the same rows agree, whatever the labels are called."""

from typing import Any

import numpy as np

from ppdm_dask.errors import InputError
from ppdm_dask.summary import Array


def error_rate(before: Any, after: Any) -> float:
    """The share of rows that change cluster, after the best one-to-one matching of clusters."""
    table = _crosstab(before, after)
    return float(1 - table[_matching(table)].sum() / table.sum())


def accuracy(classes: Any, labels: Any) -> float:
    """The share of rows whose cluster, matched one-to-one to the classes, is their class."""
    return 1 - error_rate(classes, labels)


def misclassification(before: Any, after: Any) -> float:
    """The papers' ME: how much the sizes of matched clusters differ. It can't see swapped rows."""
    table = _crosstab(before, after)
    rows, columns = _matching(table)
    sizes, matched_sizes = table.sum(axis=1)[rows], table.sum(axis=0)[columns]
    unmatched = 2 * table.sum() - sizes.sum() - matched_sizes.sum()
    return float((np.abs(sizes - matched_sizes).sum() + unmatched) / table.sum())


def adjusted_rand_index(before: Any, after: Any) -> float:
    """1 for the same clusters, and about 0 for unrelated ones (Hubert and Arabie, 1985)."""
    table = _crosstab(before, after).astype(np.float64)
    both, first, second, everyone = (
        float((counts * (counts - 1)).sum())
        for counts in (table, table.sum(axis=1), table.sum(axis=0), table.sum())
    )
    if both == first == second:
        return 1.0
    by_chance = first * second / everyone
    return (both - by_chance) / ((first + second) / 2 - by_chance)


def matching(before: Array, after: Array) -> tuple[Array, Array]:
    """The labels that the best one-to-one matching pairs up."""
    rows, columns = _matching(_crosstab(before, after))
    return np.unique(before)[rows], np.unique(after)[columns]


def _crosstab(before: Any, after: Any) -> Array:
    arrays = (x.astype(str) if x.dtype == object else x for x in map(np.asarray, (before, after)))
    first, second = (np.unique(labels, return_inverse=True)[1] for labels in arrays)
    if first.shape != second.shape or first.ndim != 1 or not len(first):
        raise InputError("Expected two lists of labels of the same length.")
    shape = (first.max() + 1, second.max() + 1)
    return np.bincount(first * shape[1] + second, minlength=shape[0] * shape[1]).reshape(shape)


def _matching(table: Array) -> tuple[Array, Array]:
    favourites = table.argmax(axis=1)
    if len(set(favourites)) == len(table):  # No contest, so no need to load SciPy's solver.
        return np.arange(len(table)), favourites
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(table, maximize=True)
    return rows, columns
