"""The attacker who finds someone's group, and reads off what all of its members share."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ppdm_dask.summary import Array


@dataclass(frozen=True)
class Homogeneity:
    """People whose whole group has one value of a category or a flag."""

    people: int
    share: float
    by_column: dict[str, int]  # Only the columns that give something away, the worst first.
    basis: str  # "all rows", or "sample" if the counts are scaled up from one.


def attack(
    groups: Array, people: Array, categories: Mapping[str, Array], everyone: int | None
) -> Homogeneity:
    """Needn't pick out a row at all: the homogeneity attack (Machanavajjhala and others, 2007).

    Args:
        groups: Each row's group.
        people: Each row's person.
        categories: By column, each row's value as a code, or -1 where it has none to give away.
        everyone: The people that these rows are a sample of. None if these are all the rows.
    """
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    persons, person = np.unique(people, return_inverse=True)
    exposed = np.zeros((len(categories), len(persons)), bool)
    for found, codes in zip(exposed, categories.values(), strict=True):
        is_mixed = np.bincount(group, codes != codes[first][group]) > 0
        found[person[~is_mixed[group] & (codes >= 0)]] = True
    total = everyone or len(persons)
    counts = zip(categories, np.rint(total * exposed.mean(axis=1)).tolist(), strict=True)
    by_column = {name: int(n) for name, n in sorted(counts, key=lambda each: -each[1]) if n}
    share = float(exposed.any(axis=0).mean())
    return Homogeneity(round(share * total), share, by_column, "sample" if everyone else "all rows")
