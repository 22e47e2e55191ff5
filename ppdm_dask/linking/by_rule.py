"""Linking drawn rows: a rule is learned from the labelled ones, checked, and applied to people."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import value_type
from ppdm_dask.engine.progress import working
from ppdm_dask.errors import InputError
from ppdm_dask.linking.checks import Likeness, check_learned, check_readable, count_cells
from ppdm_dask.linking.columns import Column, columns_of
from ppdm_dask.linking.examples import Labelled, without_gaps
from ppdm_dask.linking.labels import Labels, Learning, Linked, Linker, Segment
from ppdm_dask.linking.learning import UNLABELLED, Trial, learn
from ppdm_dask.linking.rules import Rule
from ppdm_dask.mechanisms import Batch
from ppdm_dask.mechanisms.recipe import Recipe
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.people.person import Person
from ppdm_dask.people.population import PersonShuffle
from ppdm_dask.people.summarising import Joined
from ppdm_dask.sources import Block
from ppdm_dask.summary import Array


def link_by_rule(
    data: Dataset, batch: Batch, labels: Labels, linker: Linker, force: bool
) -> tuple[Linked, Learning]:
    recipe = batch.recipe
    assert recipe
    recipe.check_columns(data.tables, data.schema, recipe.plan.private)
    check_readable(data, recipe.readers)
    labelled, rng = Labelled.read(labels, batch), batch.secret.rng("link")
    absent = [name for name in recipe.keep if name not in data.roles.keep]
    with working("Learning the labels"):
        drawn, kinds = labelled.drawn(), [k for k in recipe.columns if k.name not in absent]
        columns = columns_of(kinds, recipe.encoding.columns, drawn)
        examples = without_gaps(columns, labelled.examples(columns, rng))
        rule, trial, deciding = learn(columns, examples, rng)
    if not force:
        check_learned(trial, absent)

    kind = value_type(labels.table.schema.field(labels.columns[1]).type)
    labeller = _Labeller(rule, pa.array(labelled.names, kind), columns, linker)
    if (day := data.given_day(recipe.plan)) is None:
        day = labelled.day(data.last_day(recipe.plan))
    linked, cells = _label_everyone(data, recipe, labeller, day) or (Linked(), {})
    likeness = Likeness(count_cells(columns, drawn, len(drawn)), cells)
    depends_on = [column.name for column in deciding]
    if not force:
        likeness.check_range(depends_on)
    if not linked.parts:
        raise InputError("Nobody in the source has an id and is like a labelled row.")
    segments = _segments(labelled, trial, linked)
    learning = Learning(trial.agreement, depends_on, segments, likeness.changed())
    linked = linked._replace(strangers=labelled.strangers, conflicts=labelled.conflicts, day=day)
    return linked, learning


@dataclass(frozen=True, repr=False)
class _Labeller:
    rule: Rule
    names: pa.Array  # Of the labels.
    columns: Sequence[Column]  # All that the release has.
    linker: Linker

    def of_block(self, person: Person, block: Block) -> tuple[Linked, dict[str, Array]]:
        return self._label(block.start, block.table, person.hashes(block))

    def of_bucket(self, bucket: int, joined: Joined) -> tuple[Linked, dict[str, Array]]:
        linked, cells = self._label(bucket, joined.rows, joined.people)
        return linked._replace(unmatched=joined.unmatched), cells

    def _label(self, number: int, rows: pa.Table, people: Array) -> tuple[Linked, dict[str, Array]]:
        codes = self.rule({column.name: column.read(rows) for column in self.rule.form.columns})
        cells, everyone = count_cells(self.columns, rows), len(rows)
        has_id = [rows[name].is_valid().to_numpy() for name in self.linker.identifiers.names]
        wanted = (codes != UNLABELLED) & np.logical_or.reduce(has_id)
        if not wanted.all():
            rows, codes, people = rows.filter(wanted), codes[wanted], people[wanted]
        labels = pa.chunked_array([self.names.take(codes)])
        return self.linker.write(number, rows, labels, people)._replace(rows=everyone), cells


def _label_everyone(
    data: Dataset, recipe: Recipe, labeller: _Labeller, day: int
) -> tuple[Linked, dict[str, Array]] | None:
    plan, linker = recipe.plan, labeller.linker
    read = list(dict.fromkeys([*linker.columns, *(c.kind.name for c in labeller.columns)]))
    if plan.reshapes or (data.census.rows_per_person > 1 and linker.is_by(data.person)):
        made = {kind.name for table in plan.tables for kind in table.made()}
        carried = [name for name in read if name not in made]
        shuffle = PersonShuffle.of(data, plan, carried, day)
        return shuffle.reduce("Linking", data, labeller.of_bucket)
    visit = partial(labeller.of_block, data.person)
    return data.source.reduce("Linking", [*read, *data.person.columns], visit, len(read))


def _segments(labelled: Labelled, trial: Trial, linked: Linked) -> list[Segment]:
    people = {label: totals.everyone.rows for label, totals in (linked.clusters or {}).items()}
    return [
        Segment(name, int(size), people.get(name, 0), trial.agreement_on(code))
        for code, (name, size) in enumerate(zip(labelled.names, labelled.sizes, strict=True))
    ]
