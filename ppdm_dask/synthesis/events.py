"""What makes a drawn row's summaries of events those that a person could have.

The model draws each summary for itself, so that a last order may come before a first. In each set
of summaries that must agree, one leads and keeps its value, and the others give way as little as
they can. Ledgers store `Events`, so what it does to a row must not change.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from ppdm_dask.keys.secret import Secret
from ppdm_dask.summary import Array
from ppdm_dask.synthesis.mixture import random_bits

# Summaries that are equal for someone who has one row. The first that was asked for leads.
VALUES, AGES = ("mean", "last", "max", "min"), ("recency", "tenure")
BOUNDS = {"min": np.fmin, "max": np.fmax, "tenure": np.fmax}  # Each on its own side of the rest.
SLACK = 0.1  # Of a column's range, whose ends are noisy.

Columns = dict[str, Array]


@dataclass(frozen=True)
class Events:
    """The drawn columns that summarise one table."""

    count: str | None  # None if it isn't released.
    least: int  # Rows that a person has: 1 in SOURCE, and 0 in a joined table.
    summaries: list[dict[str, str]]  # For each column, or part of one: names by how they're made.
    shares: list[dict[str, float]]  # For each category: the names of its parts, and their means.
    ranges: dict[str, list[float]] = field(default_factory=dict)  # Of the followers, as drawn.
    # Some who are drawn with one row need two. With this chance, others with two get one.
    chance: float = 0.0

    @property
    def names(self) -> list[str]:
        made = [name for own in self.summaries for name in own.values()]
        return [*filter(None, [self.count]), *made, *(n for own in self.shares for n in own)]

    def fitted(self, drawn: Columns) -> Events:
        """With the ranges of some drawn rows, and the chance that keeps their count of ones."""
        ranges = {
            name: [float(end.reduce(drawn[name])) for end in (np.fmin, np.fmax)]
            for _, _, name in self._followers()
        }
        events = replace(self, ranges=ranges)
        return events.balanced(drawn) if self.count else events

    def balanced(self, drawn: Columns) -> Events:
        rows, is_spread = drawn[str(self.count)], self._is_spread(self._within_range(drawn))
        gained, spare = np.sum((rows == 1) & is_spread), np.sum((rows == 2) & ~is_spread)
        return replace(self, chance=int(gained) / max(int(spare), 1))

    def possible(self, drawn: Columns, secret: Secret) -> Columns:
        """The columns, mended row by row."""
        columns = drawn = self._within_range(drawn)
        rows = np.full(len(drawn[self.names[0]]), np.inf)
        if self.count:
            counts, is_spread = np.fmax(drawn[self.count], self.least), self._is_spread(drawn)
            is_spare = ~is_spread & (_lots(secret, len(rows)) < self.chance)
            rows = counts + ((counts == 1) & is_spread) - ((counts == 2) & is_spare)
            columns[self.count] = rows
        for names in self.summaries:
            mended = _agreeing({how: drawn[name] for how, name in names.items()}, rows)
            columns |= {names[how]: values for how, values in mended.items()}
        for number, means in enumerate(self.shares):
            lots = _lots(secret.derive(number), len(rows))
            shares = np.array([drawn[name] for name in means])
            parts = _divided(shares, np.c_[[*means.values()]], rows, lots)
            if not (self.count or self.least):  # Then only a null tells who has no rows.
                parts[:, np.isnan(shares[0])] = np.nan
            columns |= dict(zip(means, parts, strict=True))
        return columns

    def _within_range(self, drawn: Columns) -> Columns:
        """A leader gives way too, where its bound could follow only by leaving its own range."""
        columns = dict(drawn)
        for how, lead, other in self._followers():
            if how in BOUNDS:
                values = columns[lead]
                is_past = BOUNDS[how](values, drawn[other]) == values
                gives_way = is_past & self._is_far(values, other) & ~np.isnan(drawn[other])
                columns[lead] = np.where(gives_way, drawn[other], values)
        return columns

    def _is_spread(self, drawn: Columns) -> Array:
        """Where one row would make a summary unlike anyone's, such as a first order too late."""
        is_far = [self._is_far(drawn[lead], other) for _, lead, other in self._followers()]
        return np.asarray(np.any(is_far, axis=0))

    def _is_far(self, values: Array, name: str) -> Array:
        low, high = self.ranges[name]
        return np.asarray(np.abs(values - (low + high) / 2) > (0.5 + SLACK) * (high - low))

    def _followers(self) -> Iterator[tuple[str, str, str]]:
        """For each summary that has a leader: how it is made, the leader's name, and its own."""
        for names, family in product(self.summaries, (VALUES, AGES)):
            hows = [how for how in family if how in names]
            yield from ((how, names[hows[0]], names[how]) for how in hows[1:])


def _lots(secret: Secret, rows: int) -> Array:
    return random_bits(secret, rows, "<u2") / 2**16


def _agreeing(drawn: Columns, rows: Array) -> Columns:
    """The summaries of one column, by how they are made."""
    made = {how: values.clip(0) if how in AGES else values for how, values in drawn.items()}
    values, ages = ([how for how in hows if how in made] for hows in (VALUES, AGES))
    is_empty = rows == 0  # Where the column has no value in any of the person's rows.
    if leaders := values or ages:
        is_empty |= np.isnan(made[leaders[0]])
    if "sum" in made:
        made["sum"] = np.where(is_empty, 0, np.nan_to_num(made["sum"]))
    if "sum" in made and values:
        lead = np.where(rows == 1, made["sum"], made[values[0]])
        made[values[0]] = _mean(made["sum"], lead, rows) if "mean" in made else lead
    for hows in (values, ages):
        for at, how in enumerate(hows):
            own = np.where((rows == 1) | np.isnan(made[how]), made[hows[0]], made[how])
            if how in BOUNDS:
                own = BOUNDS[how].reduce([own, *(made[other] for other in hows[:at])])
            made[how] = np.where(is_empty, np.nan, own)
    if "distinct" in made:
        fewest = 1 if leaders else 0
        made["distinct"] = np.where(is_empty, 0, np.fmax(made["distinct"], fewest).clip(max=rows))
    return made


@np.errstate(all="ignore")
def _mean(total: Array, drawn: Array, rows: Array) -> Array:
    """The nearest that `total` has over a whole number of the rows, as some may have no value."""
    values = np.fmin(np.fmax(np.rint(total / drawn), 1), rows)
    return np.asarray(total / values)


@np.errstate(invalid="ignore")
def _divided(drawn: Array, means: Array, rows: Array, lots: Array) -> Array:
    """Shares that add up to 1, in whole rows. Rounding by lot keeps the mean of each."""
    shares = np.fmax(drawn, 0) + 1e-9 * means
    ends = shares.cumsum(axis=0)
    counts = np.diff(np.floor(ends / ends[-1] * rows + lots), axis=0, prepend=0)
    return np.where(np.isfinite(rows), counts / rows, shares / ends[-1])
