"""A release under attack, and record linkage: picking a person's row out of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from ppdm_dask.attacks.targets import Rate, Targets
from ppdm_dask.linalg.geometry import squared_distances, squared_norms
from ppdm_dask.summary import SLAB_CELLS, Array, Moments, slabs, summarise

TRIAL_TARGETS = 100
EXACT = 1e-5  # An error this small, beside the column's spread, is rounding.
THINNEST = 1e-6  # So is a direction this much thinner than the widest.

Map = Callable[[Array], Array]
Guess = Callable[[Array], Array]  # From positions of people to where their rows should be.
Search = Callable[[Array], Array]  # From positions of people to their scores.

CHUNK = 1_024  # Rows that are looked at together; fewer if they are wide.
ROUNDING = 2e-7  # Of float32, in which releases are written and these rows are held.


@dataclass(frozen=True)
class Reidentification:
    everyone: Rate
    isolated: Rate


@dataclass(frozen=True, repr=False)
class Exposure:
    people: Targets
    released: Array
    expected: Guess | None  # What the fitted maps give, without the per-row randomness.
    _maps_back: dict[int, list[Map]] = field(default_factory=dict, init=False)

    def plain_searches(self, guess: Guess) -> Iterator[Search]:
        """By distance, and by angle, which undoes any scaling of single rows."""
        yield partial(_search, self._by_distance, guess)
        yield partial(_search, self._by_angle, guess)

    def informed_searches(self, guess: Guess) -> Iterator[Search]:
        """Those, and searches that trust most the directions in which the guess errs least."""
        yield from self.plain_searches(guess)
        known = self.people.known
        errors = (guess(known) - self.released[known]) / self._spread
        exact = np.abs(errors).max(axis=0, initial=0) < EXACT
        if exact.all():
            return
        variances, axes = np.linalg.eigh(errors.T @ errors)
        weights = axes / np.sqrt(variances / variances[-1] + 1e-6) / self._spread[:, None]
        yield self.search(lambda rows: (rows - self._moments.mean) @ weights, guess)
        if exact.any():
            yield self.search(
                lambda rows: np.hstack(
                    [100 * self._standard(rows)[:, exact], self._directions(rows, ~exact)]
                ),
                guess,
            )

    def search(self, view: Callable[[Array], Array], guess: Guess) -> Search:
        return partial(_search, RecordLinkage(self.released, self.people.kept, view), guess)

    def reidentify(self, searches: Iterable[Search]) -> Reidentification:
        """For each kind of target, the success of the search that does best on a few of them."""
        kinds = self.people.everyone, self.people.isolated
        best: dict[int, tuple[float, Search]] = {}
        unsettled = [0, 1]
        for search in searches:
            for kind in unsettled:
                rate = search(kinds[kind][:TRIAL_TARGETS]).mean()
                if kind not in best or rate > best[kind][0]:
                    best[kind] = rate, search
            if not (unsettled := [kind for kind in unsettled if best[kind][0] < 1]):
                break
        return Reidentification(*(Rate.of(best[kind][1](kinds[kind])) for kind in best))

    def maps_back(self, count: int) -> list[Map]:
        """From released rows to values, as learned from the first `count` known people."""
        if count not in self._maps_back:
            known = self.people.known[:count]
            self._maps_back[count] = learn_maps(self.released[known], self.people.values[known])
        return self._maps_back[count]

    @cached_property
    def _moments(self) -> Moments:
        return summarise(Moments, self.released)

    @cached_property
    def _spread(self) -> Array:
        return np.where(self._moments.deviation, self._moments.deviation, 1)

    @cached_property
    def _by_distance(self) -> RecordLinkage:
        return RecordLinkage(self.released, self.people.kept, self._standard)

    @cached_property
    def _by_angle(self) -> RecordLinkage:
        return RecordLinkage(self.released, self.people.kept, self._directions)

    def _standard(self, rows: Array) -> Array:
        standard = rows - self._moments.mean
        standard /= self._spread
        return standard

    def _directions(self, rows: Array, columns: Array | slice = slice(None)) -> Array:
        scaled = rows[:, columns] / self._spread[columns]
        scaled /= np.sqrt(squared_norms(scaled))[:, None] + 1e-300
        return scaled


def _search(linkage: RecordLinkage, guess: Guess, targets: Array) -> Array:
    return linkage.scores(guess(targets), targets)


def learn_maps(before: Array, after: Array) -> list[Map]:
    """That an attacker can learn from rows known on both sides."""
    same_shape = before.shape == after.shape
    return [linear_map(before, after), *([column_map(before, after)] if same_shape else [])]


def linear_map(before: Array, after: Array) -> Map:
    """Least squares, with an intercept."""
    origin, target = before.mean(axis=0), after.mean(axis=0)
    spread = np.ptp(before, axis=0)
    spread[spread == 0] = np.inf
    matrix = np.linalg.lstsq((before - origin) / spread, after - target, rcond=THINNEST)[0]
    matrix /= spread[:, None]
    return lambda rows: (rows - origin) @ matrix + target


def column_map(before: Array, after: Array) -> Map:
    """For each column, lines between the known points: this learns any monotone map, and more."""
    order = before.argsort(axis=0)
    xs, ys = (np.take_along_axis(side, order, axis=0).T for side in (before, after))
    return lambda rows: np.array(list(map(np.interp, rows.T, xs, ys, strict=False))).T


class RecordLinkage:
    """Released rows as an attacker views them, sorted along one line so that few need a look."""

    def __init__(self, released: Array, kept: Array, view: Callable[[Array], Array]) -> None:
        self._view, self._kept = view, kept
        width = view(released[:1]).shape[1]
        line = np.sin(np.arange(1, width + 1) ** 2)  # Not along any axis.
        self._line = line / np.linalg.norm(line)
        points, along = np.empty((len(released), width), np.float32), np.empty(len(released))
        for rows in slabs(*points.shape):
            points[rows] = view(released[rows])
            along[rows] = np.einsum("ij,j->i", points[rows], self._line)
        self._ends = along.min(), along.max()
        # Each combination of kept values gets a stretch of the line to itself.
        self._stretch = 3 * float(np.ptp(along)) or 1.0
        self._places, first, self._point_of, self._copies = np.unique(
            along + kept * self._stretch, return_index=True, return_inverse=True, return_counts=True
        )
        self._points, self._point_kept = points[first], kept[first]

    def scores(self, guesses: Array, targets: Array) -> Array:
        """For each target, 1/t if theirs is one of the t rows nearest to the guess, else 0.

        A row can only beat the target's own if it lies within that one's distance of the guess.
        Projecting on a line never lengthens a distance, so every such row is in one stretch of
        the sorted rows (Friedman, Baskett and Shustek, 1975). Only that stretch is searched, and
        only until a nearer row is found.
        """
        guesses, kept = self._view(guesses), self._kept[targets]
        own = self._points[self._point_of[targets]].astype(np.float64)
        distance = squared_norms(guesses - own)
        # Rounding moves each row a little, and so each distance by up to this much.
        blur = ROUNDING * np.sqrt(squared_norms(own) + squared_norms(guesses))
        slack = blur * (np.sqrt(distance) + 10 * blur)
        margin = 1e-9 * self._stretch
        along, radius = guesses @ self._line, np.sqrt(distance + slack) + margin
        low = np.maximum(along - radius, self._ends[0] - margin) + kept * self._stretch
        high = np.minimum(along + radius, self._ends[1] + margin) + kept * self._stretch
        first, last = self._places.searchsorted(low), self._places.searchsorted(high, "right")
        tied = np.zeros(len(targets))
        for chunk in slabs(
            len(self._points), max(guesses.shape[1], SLAB_CELLS // CHUNK), CHUNK // 8
        ):
            asking = np.flatnonzero((first < chunk.stop) & (last > chunk.start))
            if not len(asking):
                continue
            distances = squared_distances(guesses[asking], self._points[chunk].astype(np.float64))
            if self._point_kept[-1]:
                distances[kept[asking, None] != self._point_kept[chunk]] = np.inf
            lead = distances.min(axis=1) - distance[asking]
            last[asking[lead < -slack[asking]]] = -1  # Someone else is nearer: look no further.
            level = np.abs(lead) <= slack[asking]
            within = distances[level] <= (distance + slack)[asking[level], None]
            tied[asking[level]] += within @ self._copies[chunk]
        return np.where(last < 0, 0, 1 / np.maximum(tied, 1))
