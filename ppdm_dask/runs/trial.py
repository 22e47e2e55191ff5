"""A fitted method tried out on the sample: attacked first, and judged once rows have passed."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from ppdm_dask.attacks import Audit
from ppdm_dask.attacks.people import People
from ppdm_dask.attacks.scene import Scene
from ppdm_dask.columns.encoding import Encoding
from ppdm_dask.errors import InputError
from ppdm_dask.job import Job
from ppdm_dask.measures import Distortion
from ppdm_dask.measures.algorithms import Algorithm
from ppdm_dask.measures.differences import Differences
from ppdm_dask.measures.quality import Yardstick
from ppdm_dask.measures.ranks import RankChanges
from ppdm_dask.methods.cells import Counts, Moves
from ppdm_dask.report.model import Assessment, Risk
from ppdm_dask.report.picture import Picture
from ppdm_dask.runs.gate import risk_of
from ppdm_dask.runs.recipe import Recipe
from ppdm_dask.runs.survey import Survey
from ppdm_dask.runs.sweep import Outcome, Sweep
from ppdm_dask.summary import Array, merge

A = TypeVar("A")
B = TypeVar("B")


@dataclass(frozen=True, repr=False)
class Original:
    """The sample in one encoding, with what every method that uses it can share."""

    survey: Survey
    job: Job
    encoding: Encoding

    @cached_property
    def values(self) -> Array:
        return self.encoding.encode(self.survey.sample)

    @cached_property
    def people(self) -> People:
        rng = self.survey.secret.rng("people")
        return People.of(self.values, self.survey.kept, self.encoding.spans, rng)

    @cached_property
    def yardstick(self) -> Yardstick:
        algorithm, secret = (
            Algorithm.parse(self.job.algorithm),
            self.survey.secret.derive("cluster"),
        )
        return Yardstick(self.values, algorithm, self.job.clusters, self.survey.classes, secret)


@dataclass(frozen=True, repr=False)
class Trial:
    original: Original
    reference: Original  # What the clusters are judged against.
    sweep: Sweep
    rehearsal: Outcome  # Of the sample alone, except that its cells are a bound on the lake's.
    audit: Audit

    @classmethod
    def run(cls, recipe: Recipe, original: Original, reference: Original, width: int) -> "Trial":
        survey = original.survey
        sweep = Sweep(recipe, survey.batch.derive("noise"), survey.positions, width)
        rehearsal = _rehearse(survey, recipe)
        if rehearsal.cells and not _sample_proves_cells_full(original, recipe, rehearsal.cells):
            sweep, cells = _fill_thin_cells(survey, sweep)
            if len(sweep.recipe.moves.ids):
                rehearsal = _rehearse(survey, sweep.recipe)
            rehearsal = rehearsal._replace(cells=cells)

        def expected(rows: Array) -> Array:
            slabs = sweep.recipe.run(survey.sample.take(rows), None)
            return np.concatenate([np.zeros((0, len(recipe.names))), *(s.released for s in slabs)])

        def attack() -> Audit:
            return Audit.of(Scene(original.people, _sampled_rows(rehearsal), expected))

        audit, _ = _side_by_side(attack, lambda: reference.yardstick)
        return cls(original, reference, sweep, rehearsal, audit)

    @property
    def is_safe(self) -> bool:
        return self._risk(self.rehearsal).is_acceptable

    def assess(self, outcome: Outcome | None) -> Assessment:
        """From the `outcome` of a sweep over all rows, if there was one."""
        known, yardstick = outcome or self.rehearsal, self.reference.yardstick
        released = _sampled_rows(known)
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
        return risk_of(self.original.survey, self.audit, outcome.cells, self.original.job.max_risk)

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


def _rehearse(survey: Survey, recipe: Recipe) -> Outcome:
    slabs = recipe.run(survey.sample, survey.batch.rng("rehearsal"))
    return merge(
        Outcome(
            Differences.between(slab.original, slab.released) if recipe.keeps_shape else None,
            None if slab.cells is None else Counts.of(slab.cells),
            {slab.rows.start: slab.released.astype(recipe.dtype)},
        )
        for slab in slabs
    )


def _sampled_rows(outcome: Outcome) -> Array:
    pieces = [outcome.sampled[start].T for start in sorted(outcome.sampled)]
    rows = np.empty((len(pieces[0]), sum(piece.shape[1] for piece in pieces)))
    return np.concatenate(pieces, axis=1, out=rows).T


def _sample_proves_cells_full(original: Original, recipe: Recipe, cells: Counts) -> bool:
    """A group that is full in the sample is full in the lake, which saves counting it."""
    grouped, survey = recipe.chain.around_grouping(), original.survey
    assert grouped is not None
    return (
        not recipe.keep
        and not grouped.before.draws_per_row
        and survey.lake.rows >= 2 * len(survey.positions)
        and len(cells.ids) == len(grouped.step.centres_)
        and cells.smallest >= grouped.step.size
        and 1 / cells.smallest <= original.job.max_risk
    )


def _fill_thin_cells(survey: Survey, sweep: Sweep) -> tuple[Sweep, Counts]:
    grouped = sweep.recipe.chain.around_grouping()
    assert grouped is not None
    if survey.lake.rows < grouped.step.size:
        raise InputError(
            f"The source has {survey.lake.rows} rows, too few for one group of "
            f"{grouped.step.size}. Release it together with another batch."
        )
    cells = sweep.count_cells(survey.lake)
    moves = Moves.filling(cells, grouped.step.centres_, grouped.step.size)
    return replace(sweep, recipe=replace(sweep.recipe, moves=moves)), moves.applied_to(cells)
