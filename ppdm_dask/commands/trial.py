"""A fitted method tried out on the sample: attacked first, and judged once rows have passed."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

import numpy as np

from ppdm_dask.attacks import Audit
from ppdm_dask.attacks.scene import Scene
from ppdm_dask.commands.crowds import fill_cells
from ppdm_dask.commands.gate import risk_of
from ppdm_dask.commands.original import Original
from ppdm_dask.commands.recipe import Recipe
from ppdm_dask.commands.sweep import Outcome, Sweep, measure_all
from ppdm_dask.measures import Distortion
from ppdm_dask.measures.ranks import RankChanges
from ppdm_dask.report.model import Assessment, Risk
from ppdm_dask.report.picture import Picture
from ppdm_dask.summary import Array, merge

A = TypeVar("A")
B = TypeVar("B")

ENOUGH_ISOLATED = 300
MOST_DRAWS = 20


@dataclass(frozen=True, repr=False)
class Trial:
    original: Original
    reference: Original  # What the clusters are judged against.
    sweep: Sweep
    rehearsal: Outcome  # Of the sample alone, except that its cells are a bound on the lake's.
    audit: Audit

    @classmethod
    def run(cls, recipe: Recipe, original: Original, reference: Original, width: int) -> "Trial":
        """`width` is that of the widest encoding that shares this trial's passes."""
        survey, cells = original.survey, None
        sweep = Sweep(recipe, survey.batch.derive("noise"), survey.positions, survey.width(width))
        if grouped := recipe.chain.around_grouping():
            sweep, cells = fill_cells(survey, sweep, grouped, original.job.max_risk)
        if survey.holds_every_row and recipe.chain.draws_per_row:
            [rehearsal] = measure_all(survey.lake, [sweep])  # With the very noise to be published.
        else:
            rehearsal = sweep.rehearse(survey.sample)
        rehearsal = rehearsal._replace(cells=cells)
        audit, _ = _side_by_side(
            lambda: _attack(original, sweep, rehearsal), lambda: reference.yardstick
        )
        return cls(original, reference, sweep, rehearsal, audit)

    @property
    def is_safe(self) -> bool:
        return self._risk(self.rehearsal).is_acceptable

    def assess(self, outcome: Outcome | None) -> Assessment:
        """From the `outcome` of a sweep over all rows, if there was one."""
        known, yardstick = outcome or self.rehearsal, self.reference.yardstick
        released = known.sampled_rows()
        distortion, labels = _side_by_side(
            lambda: self._distortion(known, released), lambda: yardstick.cluster(released)
        )
        return Assessment(
            method=str(self.sweep.recipe.chain),
            risk=self._risk(known),
            clustering=yardstick.judge(released, labels, self.original.survey.lake.rows),
            distortion=distortion,
            picture=Picture.of(self.reference.values, yardstick.labels, released, labels),
        )

    def _risk(self, outcome: Outcome) -> Risk:
        return risk_of(self.original, self.audit, outcome.cells)

    def _distortion(self, outcome: Outcome, released: Array) -> Distortion:
        survey, encoding = self.original.survey, self.original.encoding
        if outcome.differences is None:
            return Distortion.of_other_shape()
        if self.original.job.exact_ranks and not survey.holds_every_row:
            ranks = self.sweep.exact_ranks(survey.lake)
        else:
            ranks = merge(map(RankChanges.of, self.original.values.T, released.T))
        shift, scale = encoding.units
        rounding = 8 * np.finfo(float).eps * np.abs(shift / scale).max()  # Of the fitted means.
        return Distortion.of(encoding.names, outcome.differences, ranks, survey.lake.rows, rounding)


def _side_by_side(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """The sample is worked on in this process, where a second core would otherwise be idle."""
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(second)
        return first(), other.result()


def _attack(original: Original, sweep: Sweep, rehearsal: Outcome) -> Audit:
    sample, people, width = original.survey.sample, original.people, len(sweep.recipe.names)

    def expected(rows: Array) -> Array:
        slabs = sweep.recipe.run(sample.take(rows), None)
        return np.concatenate([np.zeros((0, width)), *(slab.released for slab in slabs)])

    def audit(outcome: Outcome) -> Audit:
        return Audit.of(Scene(people, outcome.sampled_rows(), expected))

    first = audit(rehearsal)
    passes = first.reidentification <= original.job.max_risk < 1
    if rehearsal.cells or not (passes and sweep.recipe.chain.draws_per_row):
        return first
    # A small table's isolated 1% is a handful, whom one draw of noise may hide by luck.
    draws = range(1, min(MOST_DRAWS, ENOUGH_ISOLATED // len(people.isolated)))
    audits = [first, *(audit(sweep.rehearse(sample, draw)) for draw in draws)]
    audits.sort(key=lambda each: each.reidentification)
    typical = max(first.reidentification, fmean(each.reidentification for each in audits))
    return next((each for each in audits if each.reidentification >= typical), audits[-1])
