"""A finished model, and how its rows are drawn. Ledgers store it, so the draws must not change.

A row takes a group, and from the group a state and a level in each column. Some moves then bring
pairs of columns into line, and each state or level stands for a value.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ppdm_dask.keys.secret import Secret
from ppdm_dask.summary import Array
from ppdm_dask.synthesis.mixture import Mixture, choose, random_bits

LEVELS = 4_096
MIDDLES = np.arange(LEVELS) + 0.5


@dataclass(frozen=True)
class Curve:
    """A line near `origin` and a logarithm far from it, on which bells describe a column well."""

    origin: float
    unit: float

    def bend(self, values: Any) -> Any:
        return np.arcsinh((values - self.origin) / self.unit)

    def unbend(self, bent: Array) -> Array:
        return np.asarray(np.sinh(bent) * self.unit + self.origin)


@dataclass(frozen=True)
class Scale:
    """The numbers that levels stand for: given at some knots, and on the curve between them."""

    levels: Array
    values: Array  # A spike has two knots.
    curve: Curve
    step: float  # Other numbers are rounded to it. Under 1, it is a power of ten.

    @cached_property
    def numbers(self) -> Array:
        bent = np.interp(MIDDLES, self.levels, self.curve.bend(self.values))
        numbers = self.curve.unbend(bent)
        if self.step < 1:
            numbers = numbers.round(-round(math.log10(self.step)))
        else:
            numbers = np.rint(numbers / self.step) * self.step
        straight = np.interp(MIDDLES, self.levels, self.values)
        return np.asarray(np.where(np.isin(straight, self.spikes), straight, numbers) + 0)

    @property
    def spikes(self) -> Array:
        return np.asarray(self.values[1:][np.diff(self.values) == 0])


@dataclass(frozen=True)
class Column:
    """Each state stands for one of `values`. The last may stand for a number or a rarer value."""

    name: str
    values: pa.Array
    shares: Array  # Groups by states.
    scale: Scale | None
    rarer: Array  # The shares of the `values` that the last state stands for, if it does.

    @property
    def named(self) -> pa.Array:
        """The values that many people were found to have."""
        spikes = [pa.array(self.scale.spikes)] if self.scale else []
        return pa.concat_arrays([self.values, *spikes]).drop_null()

    @property
    def choices(self) -> pa.Array:
        """All that a row can have, in the order of `Model.draw`'s places."""
        numbers = [pa.array(self.scale.numbers)] if self.scale else []
        return pa.concat_arrays([self.values, *numbers])


@dataclass
class Draft:
    """One column of rows that are being drawn. All is int16, as a row may meet a hundred moves."""

    last: int
    states: Array
    levels: Array | None

    def numbered(self) -> Array:
        """The levels of the rows that have a number, or of all if none has."""
        assert self.levels is not None
        own = self.levels[self.states == self.last]
        return own if len(own) else self.levels

    def places(self, offsets: Array | None) -> Array:
        """The state, and past the last one by the offset."""
        if offsets is None:
            return self.states
        return self.states + offsets * (self.states == self.last) if self.last else offsets

    def cells(self, cuts: Array) -> Array:
        """As `places`, with the levels between two cuts together."""
        if self.levels is None:
            return self.states
        cell_of_level = np.bincount(cuts, minlength=LEVELS).cumsum(dtype=np.int16)
        return self.places(cell_of_level.take(self.levels))


@dataclass(frozen=True)
class Move:
    """Changes the child column, within each cell of the parent column."""

    parent: int
    child: int
    cuts: Array  # Of the parent's levels.
    jumps: Array  # Cells by states: the chance of leaving if negative, or else a weight to arrive.
    sources: Array  # Cells by knots: the levels that shift to the knots.
    knots: Array

    def apply(self, drafts: Sequence[Draft], secret: Secret) -> None:
        cells, child = drafts[self.parent].cells(self.cuts), drafts[self.child]
        if self.jumps.size:
            chances = self._chances.take(cells * (child.last + 1) + child.states)
            leaving = np.flatnonzero(random_bits(secret, len(cells), "<u2") < chances)
            arrivals = np.maximum(self.jumps.astype(np.float32), 1e-20)
            child.states[leaving] = choose(arrivals, cells[leaving], secret.derive("arrivals"))
        if child.levels is not None and self.sources.size:
            child.levels = self._shifts.take(cells * np.int32(LEVELS) + child.levels)

    @cached_property
    def _chances(self) -> Array:
        """Of leaving, in 65,536ths."""
        return np.ceil(self.jumps.astype(np.float32) * -(2**16)).clip(0, 2**16 - 1).astype("u2")

    @cached_property
    def _shifts(self) -> Array:
        shifts = [np.interp(MIDDLES, sources, self.knots) for sources in self.sources]
        return np.minimum(shifts, LEVELS - 1).astype(np.int16)


def start(
    mixture: Mixture, shares: Sequence[Array], numeric: Collection[int], rows: int, secret: Secret
) -> list[Draft]:
    """Rows as the groups give them, before any move. The `numeric` columns get levels."""
    groups, drafts = mixture.groups(rows, secret), []
    levels = iter(mixture.numbers(groups, secret).clip(0, LEVELS - 1).astype(np.int16).T.copy())
    for number, own in enumerate(shares):
        last, states = own.shape[1] - 1, np.zeros(rows, np.int16)
        if last:
            states = choose(own, groups, secret.derive("states", number))
        drafts.append(Draft(last, states, next(levels) if number in numeric else None))
    return drafts


@dataclass(frozen=True)
class Model:
    mixture: Mixture  # Of levels, for the columns that have a scale.
    columns: list[Column]
    moves: list[Move]

    def draw(self, rows: int, secret: Secret) -> list[Array]:
        """For each column, the rows' places among its `choices`.

        Rows are independent, and fewer rows are the first of more.
        """
        numeric = {number for number, column in enumerate(self.columns) if column.scale}
        shares = [column.shares for column in self.columns]
        drafts, places = start(self.mixture, shares, numeric, rows, secret), []
        for number, move in enumerate(self.moves):
            move.apply(drafts, secret.derive("move", number))
        for number, (column, draft) in enumerate(zip(self.columns, drafts, strict=True)):
            offsets = draft.levels
            if len(column.rarer):
                everyone = np.zeros(rows, np.intp)
                offsets = choose(column.rarer[None], everyone, secret.derive("rarer", number))
            places.append(draft.places(offsets))
        return places
