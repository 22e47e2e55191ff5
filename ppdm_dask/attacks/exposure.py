"""A release under attack, and the distances by which a guess is matched to a released row."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from ppdm_dask.attacks.linkage import RecordLinkage
from ppdm_dask.attacks.people import Targets
from ppdm_dask.attacks.rates import Rate
from ppdm_dask.linalg.geometry import squared_norms
from ppdm_dask.summary import Array, Moments, summarise

TRIAL_TARGETS = 100
EXACT = 1e-5  # An error this small, beside the column's spread, is rounding.
THINNEST = 1e-6  # So is a direction this much thinner than the widest.

Map = Callable[[Array], Array]
Guess = Callable[[Array], Array]  # From positions of people to where their rows should be.
Search = Callable[[Array], Array]  # From positions of people to their scores.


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
