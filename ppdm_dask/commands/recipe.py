"""Everything that turns a source row into a released row."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ppdm_dask.columns.encoding import Encoding
from ppdm_dask.keys.hashing import row_hashes
from ppdm_dask.methods.cells import cell_ids, groups_of
from ppdm_dask.methods.chain import Chain
from ppdm_dask.methods.moves import Moves
from ppdm_dask.summary import Array


class Slab(NamedTuple):
    rows: slice
    original: Array
    released: Array
    cells: Array | None  # None unless the method makes groups.


@dataclass(frozen=True, repr=False)
class Recipe:
    encoding: Encoding
    chain: Chain
    keep: tuple[str, ...] = ()
    moves: Moves = field(default_factory=Moves)

    @property
    def sources(self) -> list[str]:
        return [*self.encoding.sources, *self.keep]

    @cached_property
    def names(self) -> list[str]:
        """Of the released numbers."""
        return self.chain.output_names(self.encoding.names)

    @cached_property
    def names_in_files(self) -> list[str]:
        """The same names, in the source's order if they are still the source's."""
        encoding = self.encoding
        return encoding.names_in_source_order if self.names == encoding.names else self.names

    @property
    def dtype(self) -> np.dtype:
        """Float32 holds z-scores well, but not a raw timestamp or account balance."""
        return np.dtype(np.float32 if self.encoding.standardize else np.float64)

    @cached_property
    def keeps_shape(self) -> bool:
        return len(self.names) == len(self.encoding.names)

    @cached_property
    def row_of_group(self) -> Array | None:
        """Each group's released row, one to a column, if the group alone decides it.

        Looking rows up makes them identical to the last bit, which arithmetic need not.
        """
        grouped = self.chain.around_grouping()
        if grouped is None or grouped.after.draws_per_row:
            return None
        return np.ascontiguousarray(grouped.after.apply(grouped.step.centres_, None).T)

    def run(self, table: pa.Table, rng: np.random.Generator | None) -> Iterator[Slab]:
        grouped = self.chain.around_grouping()
        if grouped is None:
            for rows, x in self.encoding.slabs(table):
                yield Slab(rows, x, self.chain.apply(x, rng), None)
            return
        kept = row_hashes(table, self.keep)
        for rows, x in self.encoding.slabs(table):
            groups = grouped.step.assign(grouped.before.apply(x, rng))
            cells = self.moves.destinations(cell_ids(groups, kept[rows]))
            groups = groups_of(cells)
            if self.row_of_group is None:
                y = grouped.after.apply(grouped.step.centres_.T.take(groups, axis=1).T, rng)
            else:
                y = self.row_of_group.take(groups, axis=1).T
            yield Slab(rows, x, y, cells)
