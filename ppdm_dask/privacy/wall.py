"""The wall: it holds a row for each person, and answers a few kinds of question with noise.

A question is made of public things and of `Hidden` numbers. The wall bounds one person's part in
each answer itself, and works out the sensitivity, so no caller can get either wrong.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppdm_dask.columns.kinds import Number
from ppdm_dask.columns.values import FEWEST_TO_NAME, as_bits, as_text, tabulate
from ppdm_dask.engine.threads import in_threads
from ppdm_dask.linalg.geometry import squared_norms
from ppdm_dask.privacy.accountant import Accountant, Noiseless
from ppdm_dask.privacy.hidden import Hidden
from ppdm_dask.shapes import SHAPES, shapes
from ppdm_dask.summary import Array, slabs
from ppdm_dask.text import SUFFIXES, bare_numbers, first_match, is_marker, without_suffix

ROUNDING = 1 - 2.0**-12  # Weights and lengths stay this far under 1, for the rounding of sums.

Column = str | Hidden  # One of the table's, by name, or a number for each person.


class Cells(NamedTuple):
    """A histogram's question. Someone whose cell isn't from 0 to `size` - 1 is not counted."""

    of: Hidden
    size: int


class Common(NamedTuple):
    """The values that may be named, in the order of their bytes."""

    values: pa.Array
    counts: Array


class Wall:
    """`rows` has at most one row for each person, and `people` is a noisy count of them.

    Each question takes a `name` for the accounts and a `share` of the whole budget. Most answers
    come with the deviation of their noise.
    """

    def __init__(self, rows: pa.Table, accountant: Accountant, people: float) -> None:
        self._rows, self._accountant = rows, accountant
        self.schema, self.people = rows.schema, people

    @classmethod
    def exact(cls, rows: pa.Table) -> Wall:
        """With no noise: for the owner's eyes, and for methods that release real rows."""
        return cls(rows, Noiseless(), len(rows))

    @property
    def remaining(self) -> float:
        return self._accountant.remaining

    def noise(self, share: float, histograms: float = 1) -> float:
        """The deviation that counts would have."""
        return self._accountant.deviation(math.sqrt(histograms), share)

    def rng(self, purpose: str) -> np.random.Generator:
        return self._accountant.rng(purpose)

    # What a question can start from: each person's own value, read in one of these ways.

    def numbers(self, kind: Number) -> Hidden:
        """NaN where the value is missing, infinite or unreadable."""
        values = np.asarray(kind.read(self._rows[kind.name]), np.float64)
        return self._hide(np.where(np.isfinite(values), values + 0, np.nan))  # -0.0 is 0.0.

    def places(self, name: str, values: pa.Array) -> Hidden:
        """The place among `values`. One past them is any other value, and two past is null."""
        entries, codes = tabulate(self._rows[name])
        found = pc.index_in(as_bits(entries), as_bits(values)).fill_null(len(values))
        return self._hide(np.append(found.to_numpy(), [len(values) + 1])[codes])

    def is_unparsed(self, kind: Number) -> Hidden:
        return self._hide(kind.is_unparsed(self._rows[kind.name]))

    def shapes(self, name: str) -> Hidden:
        """The place in SHAPES of the value as text. One past them is null."""
        entries, places = as_text(self._rows[name])
        return self._hide(np.append(shapes(entries), [len(SHAPES)])[places])

    def first_match(self, name: str, patterns: Sequence[str], bare: bool = False) -> Hidden:
        """The first regular expression that the value matches as text, or one past them.

        The text has no padding and, if `bare`, nothing that may stand around a number.
        """
        entries, places = as_text(self._rows[name])
        text = pc.utf8_trim_whitespace(entries)
        text = bare_numbers(without_suffix(text, *SUFFIXES)) if bare else text
        return self._hide(np.append(first_match(text, patterns), [len(patterns)])[places])

    def matches(self, name: str, pattern: str) -> Hidden:
        return self._hide(self.first_match(name, [pattern])._rows == 0)

    def is_blank(self, name: str) -> Hidden:
        """Whether the value is null, or a usual way to write "missing"."""
        entries, places = as_text(self._rows[name])
        return self._hide(np.append(is_marker(entries), True)[places])

    # The questions.

    def counted(self, share: float) -> Wall:
        """The same wall, with a new count of its people."""
        [people], _ = self._answer("people", [np.array(len(self._rows))], 1, share)
        return Wall(self._rows, self._accountant, max(float(people), 1))

    def counts(self, name: str, asked: Sequence[Cells], share: float) -> tuple[list[Array], float]:
        """Histograms. A person adds at most 1 to one cell of each."""
        return self._answer(name, list(map(_histogram, asked)), math.sqrt(len(asked)), share)

    def sparse_counts(
        self, name: str, asked: Sequence[Cells], share: float
    ) -> tuple[list[Array], float]:
        """Histograms in which someone who is counted in m of them weighs 1 / sqrt(m) in each.

        The noise doesn't grow with their number, which suits things that few people have.
        """
        weights = _weights([_checked(cells, self._rows) < cells.size for cells in asked])
        return self._answer(name, [_histogram(cells, weights) for cells in asked], 1, share)

    def misfits(
        self, name: str, tables: Sequence[tuple[Cells, Cells, Array]], share: float
    ) -> tuple[Array, float]:
        """The L1 distance of each cross-table from a public one. A person moves it by at most 1."""
        exact = np.array(in_threads(_misfit, *zip(*tables, strict=True)))
        [noisy], sigma = self._answer(name, [exact], math.sqrt(len(tables)), share)
        return noisy, sigma

    def variety(
        self,
        name: str,
        columns: Sequence[Column],
        among: Sequence[Hidden],
        commonest: int,
        share: float,
    ) -> tuple[list[Array], float]:
        """For each column: its values less its distinct ones, and the people with the commonest.

        A person adds 0 or 1 to each of the two. Only those who pass its test in `among` count.
        """
        codes = [own for _, own in map(self._tabulate, columns, among, strict=True)]
        tallies = [np.bincount(own[own >= 0]) for own in codes]
        exact = [
            np.array([tally.sum() - np.count_nonzero(tally), np.sort(tally)[-commonest:].sum()])
            for tally in tallies
        ]
        return self._answer(name, exact, math.sqrt(2 * len(columns)), share)

    def sums(
        self, name: str, rows: Hidden, share: float, groups: Cells | None = None
    ) -> tuple[Array, float]:
        """Each group's sum of rows that are clipped to length 1. A person is in one group."""
        sums = np.zeros((groups.size if groups else 1, rows.width))
        for group, own, factors in _clipped(rows, groups):
            sums[group] += factors @ own
        [noisy], sigma = self._answer(name, [sums], 1, share)
        return noisy, sigma

    def products(
        self, name: str, rows: Hidden, share: float, groups: Cells | None = None
    ) -> tuple[Array, float]:
        """The same for each row's outer product, whose norm is its length squared.

        Averaging with the transpose leaves the noise off the diagonal at the deviation returned.
        """
        products = np.zeros((groups.size if groups else 1, rows.width, rows.width))
        for group, own, factors in _clipped(rows, groups):
            own *= factors[:, None]
            products[group] += own.T @ own
        [noisy], sigma = self._answer(name, [products], 1, share)
        return (noisy + noisy.mT) / 2, sigma / math.sqrt(2)

    def values(
        self, name: str, columns: Sequence[Column], among: Sequence[Hidden], share: float
    ) -> list[Common]:
        """The values that enough people have to show through the noise, and never under 20.

        A column counts the people who pass its test in `among`, weighed as in `sparse_counts`. This
        is the weighted Gaussian set union of Gopi et al. (2020).
        """
        entries, codes = zip(*in_threads(self._tabulate, columns, among), strict=True)
        weights = _weights([own >= 0 for own in codes])
        # Counted from the floor, a value that one person makes a candidate has at most 1.
        floor, candidates, exact = FEWEST_TO_NAME - 1, [], []
        for own, values in zip(codes, entries, strict=True):
            excess = _histogram(Cells(self._hide(own), len(values)), weights) - floor
            common = values.filter(excess > 0)
            order = pc.sort_indices(as_bits(common)).to_numpy()
            candidates.append(common.take(order))
            exact.append(excess[excess > 0][order])
        noisy, _ = self._answer(name, exact, 1, share)
        threshold = self._accountant.threshold(1, share, len(columns))
        return [
            Common(values.filter(counts > threshold), counts[counts > threshold] + floor)
            for values, counts in zip(candidates, noisy, strict=True)
        ]

    def _hide(self, rows: Array) -> Hidden:
        return Hidden(rows, self._rows)

    def _tabulate(self, column: Column, test: Hidden) -> tuple[pa.Array, Array]:
        if isinstance(column, str):
            entries, codes = tabulate(self._rows[column])
        else:
            entries, codes = tabulate(pa.chunked_array([column._of(self._rows)[:, 0]]))
        return entries, np.where(test._of(self._rows)[:, 0], codes, -1)

    def _answer(
        self, name: str, exact: Sequence[Array], sensitivity: float, share: float
    ) -> tuple[list[Array], float]:
        flat = np.concatenate([each.ravel() for each in exact])
        noisy = self._accountant.gaussian(name, flat, sensitivity, share)
        pieces = np.split(noisy, np.cumsum([each.size for each in exact])[:-1])
        answers = [piece.reshape(each.shape) for piece, each in zip(pieces, exact, strict=True)]
        return answers, self._accountant.deviation(sensitivity, share)


def cross(rows: Cells, columns: Cells) -> Cells:
    """The cells of a two-way table, row by row. Someone who isn't in both isn't in it."""
    first, second = (_checked(cells, rows.of._whose) for cells in (rows, columns))
    cells = np.where(second < columns.size, first * columns.size + second, -1)
    return Cells(rows.of._with(cells), rows.size * columns.size)


def _checked(cells: Cells, whose: object) -> Array:
    """Each person's cell, or `size` if they have none."""
    own, size = cells.of._of(whose)[:, 0], np.intp(cells.size)  # Which a narrow type may not hold.
    return np.where((own >= 0) & (own < size), own, size).astype(np.intp, copy=False)


def _histogram(cells: Cells, weights: Array | None = None) -> Array:
    return np.bincount(_checked(cells, cells.of._whose), weights, cells.size + 1)[:-1]


def _misfit(rows: Cells, columns: Cells, guess: Array) -> float:
    return float(np.abs(_histogram(cross(rows, columns)) - guess.ravel()).sum())


def _weights(counted: Sequence[Array]) -> Array:
    return np.asarray(ROUNDING / np.sqrt(np.maximum(np.sum(counted, axis=0), 1)))


def _clipped(rows: Hidden, groups: Cells | None) -> Iterator[tuple[int, Array, Array]]:
    """Pieces of each group's rows, in float64, with the factors that clip them to length 1."""
    members = [rows._rows]
    if groups:
        labels = _checked(groups, rows._whose).astype(np.min_scalar_type(groups.size))
        ordered = rows._rows.take(labels.argsort(kind="stable"), axis=0)
        members = np.split(ordered, _histogram(groups).cumsum())[:-1]
    for group, all_of_it in enumerate(members):
        for piece in slabs(*all_of_it.shape):
            own = all_of_it[piece].astype(np.float64)
            lengths = np.sqrt(squared_norms(own))
            own[~np.isfinite(lengths)] = 0  # Such a row would show through any noise.
            yield group, own, ROUNDING / np.fmax(lengths, 1)
