"""Linking real rows: people and labels go to buckets by the identifier's keyed hash, and meet."""

from dataclasses import dataclass

import dask.bag as db
import numpy as np
import pyarrow as pa

from ppdm_dask.engine.bags import mapped
from ppdm_dask.engine.buckets import buckets_for, deal
from ppdm_dask.errors import InputError
from ppdm_dask.keys.pseudonyms import Pseudonyms
from ppdm_dask.linking.labels import (
    LABEL,
    Labels,
    Linked,
    Linker,
    labelled_rows,
    no_labels,
    one_label_each,
)
from ppdm_dask.mechanisms import Batch
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.people.person import Person
from ppdm_dask.people.population import Population
from ppdm_dask.sources import Block
from ppdm_dask.summary import Array

HASH, PERSON = ["\0high", "\0low"], "\0person"
BYTES_OF_A_LABEL = 32

Parcel = dict[str, list[pa.Table]]


def link_by_pseudonym(data: Dataset, batch: Batch, labels: Labels, linker: Linker) -> Linked:
    assert batch.recipe
    recipe, plan = batch.recipe, batch.recipe.plan
    recipe.check_columns(data.tables, data.schema, plan.private if plan.reshapes else [])
    columns = [*linker.columns, labels.columns[0]]
    carried = [name for name in columns if name not in recipe.encoding.sources]
    opening = Population.open(data.typed(labels.columns[:1]), plan, carried)
    population = batch.cleanup.enter_context(opening)
    pseudonyms = recipe.pseudonyms(batch.secret)
    table, row_bytes = population.table, 72 + 8 * len(linker.columns)
    size = population.rows * row_bytes + labels.table.count_rows() * BYTES_OF_A_LABEL
    join = _Join(pseudonyms, labels.columns[0], population.person, linker, buckets_for(size))
    people = table.blocks(
        [*linker.columns, join.identifier, *population.person.columns],
        table.partitions(held_per_row=row_bytes),
    )
    labelled = labels.table.blocks(
        labels.columns, labels.table.partitions(held_per_row=BYTES_OF_A_LABEL)
    )
    parcels = db.concat([mapped(people, join.send_people), mapped(labelled, join.send_labels)])
    linked: Linked = (
        table.runner.shuffle("Linking", parcels, join.receive, join.buckets) or Linked()
    )
    if not (linked.parts or linked.strangers):
        raise no_labels()
    if not linked.parts:
        raise InputError(
            "No pseudonym in the labels belongs to anyone in the source. "
            "Check that the key and the source are the ones that made the release."
        )
    return linked._replace(rows=population.rows, unmatched=population.unmatched, day=population.day)


@dataclass(frozen=True, repr=False)
class _Join:
    pseudonyms: Pseudonyms
    identifier: str
    person: Person
    linker: Linker
    buckets: int

    def send_people(self, block: Block) -> dict[int, Parcel]:
        """Text stays coded, so that a long category takes no more room than in a release."""
        table = block.table.append_column(PERSON, [self.person.hashes(block)])
        if table[self.identifier].null_count:
            table = table.filter(table[self.identifier].is_valid())
        hashes = (
            self.pseudonyms.hashes(table[self.identifier]) if table else np.zeros((0, 2), np.uint64)
        )
        return self._deal("people", hashes, table.select([*self.linker.columns, PERSON]))

    def send_labels(self, block: Block) -> dict[int, Parcel]:
        table = labelled_rows(block)
        hashes = self.pseudonyms.open(table.column(0)) if table else np.zeros((0, 2), np.uint64)
        return self._deal("labels", hashes, table.select([1]).rename_columns([LABEL]))

    def receive(self, bucket: int, parcel: Parcel) -> Linked:
        if "labels" not in parcel:
            return Linked()
        labels, conflicts = one_label_each(pa.concat_tables(parcel["labels"]))
        if "people" not in parcel:
            return Linked(strangers=len(labels), conflicts=conflicts)
        people = pa.concat_tables(parcel["people"]).combine_chunks()
        left = people.select(HASH).append_column("row", [np.arange(len(people))])
        right = labels.append_column("match", [np.arange(len(labels))])
        matches = left.join(right, HASH, join_type="inner", use_threads=False).sort_by("row")
        strangers = int(
            (np.bincount(matches["match"].to_numpy(), minlength=len(labels)) == 0).sum()
        )
        rows = people.take(matches["row"])
        linked = self.linker.write(bucket, rows, matches[LABEL], rows[PERSON].to_numpy())
        return linked._replace(strangers=strangers, conflicts=conflicts)

    def _deal(self, side: str, hashes: Array, table: pa.Table) -> dict[int, Parcel]:
        keyed = pa.table([*hashes.T.copy(), *table.columns], [*HASH, *table.column_names])
        dealt = deal(keyed, (hashes[:, 0] % self.buckets).astype(np.intp), self.buckets)
        return {bucket: {side: tables} for bucket, tables in dealt.items()}
