"""Each cluster described in the source's own units, but never from the rows of only a few."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import coded
from ppdm_dask.columns.kinds import Date, Kind, Number, Shares
from ppdm_dask.columns.sketches import Commonest
from ppdm_dask.columns.values import FEWEST_TO_NAME
from ppdm_dask.errors import InputError
from ppdm_dask.summary import Array, merge

MAX_LABELS = 1_000
CATEGORIES_SHOWN = 3

MOST_TRAITS = 6


@dataclass(frozen=True)
class Portrait:
    cluster: Any
    size: int
    means: dict[str, float | str | None]  # A date's mean is ISO text, in UTC.
    commonest: dict[str, dict[str, float]]  # For each category, values and their shares.


@dataclass(frozen=True, repr=False)
class Total:
    """A sum over some of a cluster's rows, with enough of their people to tell if they are few."""

    sum: float
    rows: int
    people: frozenset[int]

    @classmethod
    def of(cls, values: Array, people: Array) -> Total:
        some = set(people[: 2 * FEWEST_TO_NAME].tolist())
        if len(some) < FEWEST_TO_NAME:
            some = set(np.unique(people)[:FEWEST_TO_NAME].tolist())
        return cls(float(values.sum(dtype=np.float64)), len(values), frozenset(some))

    def __add__(self, other: Total) -> Total:
        people = self.people if self.may_be_shown else self.people | other.people
        return Total(self.sum + other.sum, self.rows + other.rows, people)

    @property
    def may_be_shown(self) -> bool:
        return len(self.people) >= FEWEST_TO_NAME


@dataclass(frozen=True, repr=False)
class ClusterTotals:
    everyone: Total
    amounts: dict[str, Total]
    shares: dict[tuple[str, str], Total]  # By column and value.
    commonest: dict[str, Commonest]

    def __add__(self, other: ClusterTotals) -> ClusterTotals:
        return ClusterTotals(*merge([tuple(vars(self).values()), tuple(vars(other).values())]))

    def portrait(
        self, label: Any, kinds: Sequence[Kind], values: int | None = CATEGORIES_SHOWN
    ) -> Portrait:
        size, means, commonest = self.everyone.rows, {}, {}
        for kind in kinds:
            name = kind.name
            if isinstance(kind, Number):
                means[name] = _mean(self.amounts[name], kind)
                continue
            if isinstance(kind, Shares):
                totals = ((value, self.shares[name, value]) for value in kind.named)
                ranked = sorted(
                    ((v, t.sum) for v, t in totals if t.may_be_shown), key=lambda e: -e[1]
                )
            else:
                ranked = [*self.commonest[name].nameable()]
            commonest[name] = {value: rows / size for value, rows in ranked[:values]}
        return Portrait(label, size, means, commonest)


def total_by_cluster(
    rows: pa.Table, kinds: Sequence[Kind], labels: pa.ChunkedArray, people: Array
) -> dict[Any, ClusterTotals]:
    names, cluster = coded(labels)
    check_label_count(len(names))
    order = np.argsort(cluster.astype(np.int16), kind="stable")
    members = np.split(order, np.cumsum(np.bincount(cluster, minlength=len(names)))[:-1])
    values = [kind.read(rows[kind.name]) for kind in kinds]
    return {
        label: _totals(kinds, values, own, people[own])
        for label, own in zip(names.to_pylist(), members, strict=True)
        if len(own)
    }


def check_label_count(count: int) -> None:
    if count > MAX_LABELS:
        raise InputError(f"The labels take over {MAX_LABELS:,} values. Check --label-column.")


def _totals(kinds: Sequence[Kind], columns: list[Any], rows: Array, people: Array) -> ClusterTotals:
    totals = ClusterTotals(Total.of(np.ones(len(rows), bool), people), {}, {}, {})
    for kind, column in zip(kinds, columns, strict=True):
        values = column.take(rows, 0) if isinstance(column, np.ndarray) else column.take(rows)
        if isinstance(kind, Number):
            present = ~np.isnan(values)
            totals.amounts[kind.name] = Total.of(values[present], people[present])
        elif isinstance(kind, Shares):
            for value, shares in zip(kind.named, values.T, strict=False):
                totals.shares[kind.name, value] = Total.of(shares[shares > 0], people[shares > 0])
        else:
            totals.commonest[kind.name] = Commonest.of(*coded(pa.chunked_array([values])), people)
    return totals


def _mean(total: Total, kind: Number) -> float | str | None:
    if not (total.may_be_shown and np.isfinite(total.sum)):
        return None
    mean = total.sum / total.rows
    return str(np.datetime64(round(mean), "s")) if isinstance(kind, Date) else mean


@dataclass(frozen=True)
class Trait:
    """What sets a cluster apart from everyone, in standard deviations so that columns compare."""

    name: str  # A column, or a column and a value, as in plan=basic.
    difference: float


def traits_of(cluster: Portrait, shown: Sequence[Portrait], kinds: Sequence[Kind]) -> list[Trait]:
    """One for each column, the largest first. `kinds` are fitted, and so know the deviations.

    Everyone is made of the portraits that may be `shown`. From a true mean of all rows, anyone
    could subtract those, and be left with what was too rare to describe.
    """
    strongest = (max(_traits(kind, cluster, shown), key=_size, default=None) for kind in kinds)
    return sorted(filter(None, strongest), key=_size, reverse=True)[:MOST_TRAITS]


def _size(trait: Trait) -> float:
    return abs(trait.difference)


def _traits(kind: Kind, cluster: Portrait, shown: Sequence[Portrait]) -> Iterator[Trait]:
    name = kind.name
    if isinstance(kind, Number):
        if kind.varies and cluster.means.get(name) is not None:
            known = [each for each in shown if each.means[name] is not None]
            mean = _average([_as_number(each.means[name]) for each in known], known)
            ours, usual = kind.transform(np.array([_as_number(cluster.means[name]), mean]))
            yield Trait(name, float(ours - usual) / kind.deviation)
        return
    for value, share in cluster.commonest.get(name, {}).items():
        usual = _average([each.commonest[name].get(value, 0) for each in shown], shown)
        if 0 < usual < 1:
            yield Trait(f"{name}={value}", (share - usual) / (usual * (1 - usual)) ** 0.5)


def _average(values: Sequence[float], clusters: Sequence[Portrait]) -> float:
    return float(np.average(values, weights=[each.size for each in clusters]))


def _as_number(mean: float | str | None) -> float:
    return float(np.datetime64(mean, "s").astype(np.int64) if isinstance(mean, str) else mean or 0)
