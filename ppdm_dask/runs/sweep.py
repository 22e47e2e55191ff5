"""Passes that send every row through a fitted method, and measure what comes out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ppdm_dask.lake import Block, Lake
from ppdm_dask.measures.differences import Differences
from ppdm_dask.measures.ranks import RankChanges
from ppdm_dask.methods.cells import Counts
from ppdm_dask.runs.recipe import Recipe, Slab
from ppdm_dask.secret import Secret
from ppdm_dask.summary import Array, merge

RANKED_CELLS = 2**26  # As many columns are ranked in one pass as fit in this, and at least one.


class Outcome(NamedTuple):
    differences: Differences | None
    cells: Counts | None
    sampled: dict[int, Array]  # The sampled people's released rows, by their block's start.


@dataclass(frozen=True, repr=False)
class Sweep:
    """Every pass of one sweep cuts the same blocks and draws the same noise for them."""

    recipe: Recipe
    noise: Secret
    positions: Array
    width: int  # The widest that a row gets, which sets the size of blocks.

    def slabs(self, block: Block) -> Iterator[Slab]:
        return self.recipe.run(block.table, self.noise.rng(block.start))

    def measure(self, block: Block, into: Array | None = None) -> tuple[Outcome, Array | None]:
        """The outcome and each row's cell. Puts the released rows in the columns of `into`."""
        wanted, differences, cells, sampled = block.local(self.positions), None, [], []
        for rows, original, released, slab_cells in self.slabs(block):
            if into is not None:
                into[:, rows] = released.T
            if self.recipe.keeps_shape:
                differences = merge([differences, Differences.between(original, released)])
            if slab_cells is not None:
                cells.append(slab_cells)
            first, last = wanted.searchsorted([rows.start, rows.stop])
            sampled.append(released[wanted[first:last] - rows.start])
        all_cells = np.concatenate(cells) if cells else None
        counts = None if all_cells is None else Counts.of(all_cells)
        sample = np.concatenate(sampled, dtype=self.recipe.dtype)
        return Outcome(differences, counts, {block.start: sample}), all_cells

    def count_cells(self, lake: Lake) -> Counts:
        return lake.reduce("Counting groups", self.recipe.sources, self._cells, self.width)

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

    def _cells(self, block: Block) -> Counts:
        cells = [slab.cells for slab in self.slabs(block) if slab.cells is not None]
        return Counts.of(np.concatenate(cells))

    def _columns(self, columns: range, block: Block) -> dict[int, tuple[list[Array], list[Array]]]:
        dtype = self.recipe.dtype
        return merge(
            {
                j: ([slab.original[:, j].copy()], [slab.released[:, j].astype(dtype)])
                for j in columns
            }
            for slab in self.slabs(block)
        )


def measure_all(lake: Lake, sweeps: Sequence[Sweep]) -> Sequence[Outcome]:
    """The outcomes of several methods, from one reading of the lake."""
    first = sweeps[0]
    return lake.reduce("Measuring", first.recipe.sources, partial(_measure, sweeps), first.width)


def _measure(sweeps: Sequence[Sweep], block: Block) -> tuple[Outcome, ...]:
    return tuple(sweep.measure(block)[0] for sweep in sweeps)


def _rank(column: int, pieces: dict[int, tuple[list[Array], list[Array]]]) -> RankChanges:
    return RankChanges.of(*map(np.concatenate, pieces[column]))
