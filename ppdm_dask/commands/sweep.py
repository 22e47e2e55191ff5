"""Passes that send every row through a fitted method, and measure what comes out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ppdm_dask.commands.recipe import Recipe, Slab
from ppdm_dask.keys.hashing import person_hashes
from ppdm_dask.keys.secret import Secret
from ppdm_dask.measures.differences import Differences
from ppdm_dask.measures.ranks import RankChanges
from ppdm_dask.methods.cells import Counts, Members
from ppdm_dask.sources import Block
from ppdm_dask.sources.parquet.lake import Lake
from ppdm_dask.summary import Array, merge

RANKED_CELLS = 2**26  # As many columns are ranked in one pass as fit in this, and at least one.


class Outcome(NamedTuple):
    differences: Differences | None
    cells: Counts | None
    sampled: dict[int, Array]  # The sampled people's released rows, by their block's start.

    def sampled_rows(self) -> Array:
        pieces = [self.sampled[start].T for start in sorted(self.sampled)]
        rows = np.empty((len(pieces[0]), sum(piece.shape[1] for piece in pieces)))
        return np.concatenate(pieces, axis=1, out=rows).T


@dataclass(frozen=True, repr=False)
class Sweep:
    """Every pass of one sweep cuts the same blocks and draws the same noise for them."""

    recipe: Recipe
    noise: Secret
    positions: Array
    width: int  # The widest that a row gets, which sets the size of blocks.
    person: str | None = None  # Set if cells have to count people, and not just rows.

    @property
    def sources(self) -> list[str]:
        return [*self.recipe.sources, *filter(None, [self.person])]

    def slabs(self, table: pa.Table, start: int) -> Iterator[Slab]:
        return self.recipe.run(table, self.noise.rng(start))

    def measure(self, block: Block, into: Array | None = None) -> tuple[Outcome, Array | None]:
        """The outcome and each row's cell. Puts the released rows in the columns of `into`."""
        return self._measure(block.table, block.start, block.local(self.positions), into)

    def rehearse(self, sample: pa.Table, draw: int = 0) -> Outcome:
        """The outcome for the sample alone, with noise of its own."""
        rehearsal = replace(self, noise=self.noise.derive("rehearsal", draw))
        return rehearsal._measure(sample, 0, np.arange(len(sample)), None)[0]

    def count_cells(self, lake: Lake) -> Counts:
        return lake.reduce("Counting groups", self.sources, self._cells, self.width)

    def exact_ranks(self, lake: Lake) -> RankChanges:
        total, step = len(self.recipe.names), max(RANKED_CELLS // lake.rows, 1)
        changes = []
        for start in range(0, total, step):
            columns = range(start, min(start + step, total))
            read = lake.reader(self.recipe.sources, partial(self._columns, columns))
            rankers = [partial(_rank, column) for column in columns]
            changes += lake.runner.reduce_then(
                "Ranking", read, lake.partitions(self.width), rankers
            )
        return merge(changes)

    def _measure(
        self, table: pa.Table, start: int, wanted: Array, into: Array | None
    ) -> tuple[Outcome, Array | None]:
        differences, cells = None, []
        sampled = np.empty((len(wanted), len(self.recipe.names)), self.recipe.dtype, order="F")
        for rows, original, released, slab_cells in self.slabs(table, start):
            if into is not None:
                into[:, rows] = released.T
            if self.recipe.keeps_shape:
                differences = merge([differences, Differences.between(original, released)])
            if slab_cells is not None:
                cells.append(slab_cells)
            first, last = wanted.searchsorted([rows.start, rows.stop])
            sampled[first:last] = released.T.take(wanted[first:last] - rows.start, axis=1).T
        all_cells = np.concatenate(cells) if cells else None
        counts = None if all_cells is None else self._count(all_cells, table, start)
        return Outcome(differences, counts, {start: sampled}), all_cells

    def _cells(self, block: Block) -> Counts:
        slabs = self.slabs(block.table, block.start)
        cells = np.concatenate([slab.cells for slab in slabs if slab.cells is not None])
        return self._count(cells, block.table, block.start)

    def _count(self, cells: Array, table: pa.Table, start: int) -> Counts:
        grouped = self.recipe.chain.around_grouping()
        if self.person is None or grouped is None:
            return Counts.of(cells)
        people = person_hashes(table[self.person], start)
        return Counts.of(cells, Members(cells, people, grouped.step.size))

    def _columns(self, columns: range, block: Block) -> dict[int, tuple[list[Array], list[Array]]]:
        dtype = self.recipe.dtype
        return merge(
            {
                j: ([slab.original[:, j].copy()], [slab.released[:, j].astype(dtype)])
                for j in columns
            }
            for slab in self.slabs(block.table, block.start)
        )


def measure_all(lake: Lake, sweeps: Sequence[Sweep]) -> Sequence[Outcome]:
    """The outcomes of several methods, from one reading of the lake."""
    sources = [name for sweep in sweeps for name in sweep.sources]
    return lake.reduce("Measuring", sources, partial(_measure, sweeps), sweeps[0].width)


def _measure(sweeps: Sequence[Sweep], block: Block) -> tuple[Outcome, ...]:
    return tuple(sweep.measure(block)[0] for sweep in sweeps)


def _rank(column: int, pieces: dict[int, tuple[list[Array], list[Array]]]) -> RankChanges:
    return RankChanges.of(*map(np.concatenate, pieces[column]))
