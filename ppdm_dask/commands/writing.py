"""The pass that writes the release, with its rows and files in an order that tells nothing."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import plain
from ppdm_dask.commands.recipe import Recipe
from ppdm_dask.commands.survey import Survey
from ppdm_dask.commands.sweep import Outcome, Sweep
from ppdm_dask.engine.buckets import buckets_for, deal
from ppdm_dask.errors import InputError
from ppdm_dask.keys.pseudonyms import DIGITS, Pseudonyms, draw_salts
from ppdm_dask.keys.secret import Secret
from ppdm_dask.location import Location
from ppdm_dask.methods.cells import groups_of
from ppdm_dask.publish.output import Parts, Role, restore_types, write_part
from ppdm_dask.sources import Block
from ppdm_dask.summary import Array

FEWEST_BUCKETS = 8
BYTES_TO_PERMUTE_A_ROW = 16


def released_columns(survey: Survey, recipe: Recipe) -> dict[str, Role]:
    roles = survey.roles
    columns: dict[str, Role] = {roles.pseudonym: "pseudonym"} if roles.pseudonym else {}
    named: list[tuple[str, Role]] = [(name, "private") for name in recipe.names_in_files]
    for name, role in [*named, *((name, "keep") for name in roles.keep)]:
        if name in columns:
            raise InputError(f"The release would have two columns named {name!r}. Rename that one.")
        columns[name] = role
    return columns


def write_release(survey: Survey, sweep: Sweep, folder: Location) -> tuple[Outcome, Parts]:
    lake, roles, order = survey.lake, survey.roles, survey.batch.derive("order")
    grouped, row_bytes = sweep.recipe.chain.around_grouping(), _bytes_per_row(survey, sweep.recipe)
    partitions = lake.partitions(sweep.width, row_bytes if grouped else 0)
    blocks = sum(math.ceil(part.rows / part.block_rows) for part in partitions)
    buckets = buckets_for(lake.rows * (row_bytes + BYTES_TO_PERMUTE_A_ROW))
    writer = Writer(
        sweep,
        folder,
        order,
        kept=lake.select(roles.keep),
        pseudonym=roles.pseudonym,
        pseudonyms=Pseudonyms.of(survey.secret),
        salting=survey.batch.derive("salt"),
        buckets=max(buckets, min(blocks, FEWEST_BUCKETS)),
        file_rows=partitions[0].block_rows,
    )
    names = [*sweep.sources, *roles.passed_on]
    if grouped:
        send = lake.reader(names, writer.send)
        receive, buckets = writer.receive, writer.buckets
        outcome, parts = lake.runner.shuffle_with_summary(
            "Writing", send, partitions, receive, buckets
        )
    else:
        # Even the files' times must not follow the source's order.
        partitions.sort(key=lambda partition: order.tag("turn", partition.start))
        outcome, parts = lake.runner.reduce("Writing", lake.reader(names, writer.write), partitions)
    assert outcome is not None
    return outcome, parts


def _bytes_per_row(survey: Survey, recipe: Recipe) -> float:
    """Of what crosses the shuffle."""
    numbers = recipe.dtype.itemsize * len(recipe.names) if recipe.row_of_group is None else 2
    return float(survey.kept_bytes + numbers + (DIGITS + 4) * bool(survey.roles.pseudonym))


@dataclass(frozen=True, repr=False)
class Writer:
    sweep: Sweep
    folder: Location
    order: Secret
    kept: pa.Schema
    pseudonym: str | None
    pseudonyms: Pseudonyms
    salting: Secret
    buckets: int
    file_rows: int

    def write(self, block: Block) -> tuple[Outcome | None, Parts]:
        """One block as one file, shuffled within itself."""
        outcome, rows = self._transform(block)
        return outcome, self._write_shuffled(rows, block.start)

    def send(self, block: Block) -> tuple[dict[int, list[pa.Table]], Outcome]:
        """Each row to a random bucket, so that every file mixes all partitions."""
        outcome, rows = self._transform(block)
        rng = self.order.rng("bucket", block.start)
        return deal(rows, rng.integers(self.buckets, size=len(rows)), self.buckets), outcome

    def receive(self, bucket: int, tables: list[pa.Table]) -> Parts:
        return self._write_shuffled(pa.concat_tables(tables).combine_chunks(), bucket)

    def _transform(self, block: Block) -> tuple[Outcome, pa.Table]:
        """The released rows; in place of the numbers, only the group if that decides them."""
        recipe, table = self.sweep.recipe, block.table
        columns = {}
        if self.pseudonym:
            # A pseudonym that repeats would tie a person's groups together, and so single them out.
            if recipe.chain.around_grouping():
                salts = draw_salts(self.salting.derive(block.start), len(table))
            else:
                salts = draw_salts(self.salting, 1).repeat(len(table))
            columns[self.pseudonym] = self.pseudonyms.make(table[self.pseudonym], salts)
        if recipe.row_of_group is None:
            values = np.empty((len(recipe.names), len(table)), recipe.dtype)
            outcome, _ = self.sweep.measure(block, into=values)
            columns |= dict(zip(recipe.names, values, strict=True))
        else:
            outcome, cells = self.sweep.measure(block)
            assert cells is not None
            columns[recipe.names[0]] = groups_of(cells).astype(np.uint16)
        kept = plain(table.select(self.kept.names))
        return outcome, pa.table(columns | dict(zip(kept.column_names, kept.columns, strict=True)))

    def _write_shuffled(self, rows: pa.Table, number: int) -> Parts:
        order = self.order.rng("rows", number).permutation(len(rows))
        parts: Parts = {}
        files = np.array_split(order, math.ceil(len(rows) / self.file_rows)) if len(rows) else []
        for index, positions in enumerate(files):
            table, dense = self._finish(rows.take(positions))
            parts |= write_part(self.folder, self.order.tag("file", number, index), table, dense)
        return parts

    def _finish(self, rows: pa.Table) -> tuple[pa.Table, list[str]]:
        recipe = self.sweep.recipe
        columns = {self.pseudonym: rows[self.pseudonym]} if self.pseudonym else {}
        numbers = rows
        if recipe.row_of_group is not None:
            groups: Array = rows[recipe.names[0]].to_numpy().astype(np.intp)
            values = recipe.row_of_group.astype(recipe.dtype).take(groups, axis=1)
            numbers = pa.table(list(values), recipe.names)
        columns |= {name: numbers[name] for name in recipe.names_in_files}
        return pa.table(columns | restore_types(rows, self.kept)), list(columns)
