"""What sets each cluster apart from everyone, in standard deviations so that columns compare."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ppdm_dask.columns.kinds import Kind, Number
from ppdm_dask.mechanisms.portraits import Portrait

MOST_TRAITS = 6


@dataclass(frozen=True)
class Trait:
    name: str  # A column, or a column and a value, as in plan=basic.
    difference: float


def traits_of(cluster: Portrait, everyone: Portrait, kinds: Sequence[Kind]) -> list[Trait]:
    """One for each column, the largest first. `kinds` are fitted, and so know the deviations."""
    strongest = (max(_traits(kind, cluster, everyone), key=_size, default=None) for kind in kinds)
    return sorted(filter(None, strongest), key=_size, reverse=True)[:MOST_TRAITS]


def _size(trait: Trait) -> float:
    return abs(trait.difference)


def _traits(kind: Kind, cluster: Portrait, everyone: Portrait) -> Iterator[Trait]:
    if isinstance(kind, Number):
        means = [each.means.get(kind.name) for each in (cluster, everyone)]
        if kind.varies and None not in means:
            ours, usual = kind.transform(np.array(list(map(_as_number, means))))
            yield Trait(kind.name, float(ours - usual) / kind.deviation)
        return
    for value, share in cluster.commonest.get(kind.name, {}).items():
        usual = everyone.commonest[kind.name].get(value, 0)
        if 0 < usual < 1:
            yield Trait(f"{kind.name}={value}", (share - usual) / (usual * (1 - usual)) ** 0.5)


def _as_number(mean: float | str | None) -> float:
    return float(np.datetime64(mean, "s").astype(np.int64) if isinstance(mean, str) else mean or 0)
