"""Methods with `microaggregate`: each row becomes its group's centre, and the groups are counted.

A cell is the rows that share a group and their kept values, and so look alike in the release. The
promise is that every cell has enough people, which is counted over all rows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ppdm_dask.attacks import Audit, homogeneity
from ppdm_dask.columns.kinds import Category, Number, Shares
from ppdm_dask.encoding.collection import Encoded, encoded
from ppdm_dask.engine.bags import mapped
from ppdm_dask.errors import InputError
from ppdm_dask.keys.hashing import row_hashes
from ppdm_dask.mechanisms.guarantee import Guarantee, Privacy, for_each, in_a_hundred
from ppdm_dask.mechanisms.perturbation.gate import among, people_needed, refusal, risk_of
from ppdm_dask.mechanisms.perturbation.perturbed import Perturbed
from ppdm_dask.mechanisms.perturbation.transform import Measured, Released, Rng, Transform
from ppdm_dask.mechanisms.perturbation.writer import Writer
from ppdm_dask.methods import Microaggregate
from ppdm_dask.methods.cells import MOST_CELLS, Counts, Moves, cell_ids, groups_of
from ppdm_dask.methods.chain import Chain
from ppdm_dask.people.person import Person
from ppdm_dask.publish.output import Parts
from ppdm_dask.sources import Block
from ppdm_dask.summary import Array, slabs

PEOPLE_COUNTED = 8  # In each cell, up to this many times the size that it needs.


@dataclass(frozen=True, repr=False)
class GroupedTransform(Transform):
    """The chain is split at its last `microaggregate`, which decides who looks alike."""

    before: Chain
    step: Microaggregate
    after: Chain
    keep: tuple[str, ...]
    person: Person
    most: int  # People who are counted in each cell.
    moves: Moves = field(default_factory=Moves)

    @property
    def carried(self) -> list[str]:
        return [*self.keep, *self.person.columns]

    @cached_property
    def row_of_group(self) -> Array | None:
        """Each group's released row, one to a column, if the group alone decides it.

        Looking rows up makes them identical to the last bit, which arithmetic need not.
        """
        if self.after.draws_per_row:
            return None
        return np.ascontiguousarray(self.after.apply(self.step.centres_, None).T)

    def release(self, rows: Encoded) -> Released:
        released = super().release(rows)
        assert released.cells is not None
        counts = self._count(released.cells, rows.block)
        return released._replace(measured=released.measured._replace(cells=counts))

    def cells(self, rows: Encoded, rng: Rng) -> Array:
        pieces = (rows.values[some] for some in slabs(*rows.values.shape))
        groups = np.concatenate([self.step.assign(self.before.apply(p, rng)) for p in pieces])
        return self.moves.destinations(cell_ids(groups, row_hashes(rows.block.table, self.keep)))

    def count_cells(self, rows: Encoded) -> Counts:
        return self._count(self.cells(rows, self.noise.rng(rows.block.start)), rows.block)

    def _steps(self, values: Array, cells: Array | None, rng: Rng) -> Array:
        assert cells is not None
        if self.row_of_group is None:
            return self.after.apply(self.step.centres_.T.take(groups_of(cells), axis=1).T, rng)
        return self.row_of_group.take(groups_of(cells), axis=1).T

    def pack(self, released: Released) -> dict[str, Array]:
        """Only the group, where that decides the row, so that little crosses the shuffle."""
        if self.row_of_group is None or released.cells is None:
            return super().pack(released)
        return {"group": groups_of(released.cells).astype(np.uint16)}

    def unpack(self, packed: pa.Table) -> Sequence[Array | pa.ChunkedArray]:
        if self.row_of_group is None:
            return super().unpack(packed)
        groups = packed["group"].to_numpy().astype(np.intp)
        return list(self.row_of_group.astype(self.encoding.dtype).take(groups, axis=1))

    @property
    def packed_bytes(self) -> int:
        return super().packed_bytes if self.row_of_group is None else 2

    def _count(self, cells: Array, block: Block) -> Counts:
        return Counts.of(
            cells, self.person.hashes(block) if self.person.columns else None, self.most
        )


class Grouped(Perturbed):
    clips = True
    transform: GroupedTransform
    _cells: Counts  # Known before writing. No cell has fewer people than this counts.

    def guarantee(self) -> Guarantee:
        """Once rows have been written, the count of their cells has the last word."""
        cells = self.measured.cells if self.measured and self.measured.cells else self._cells
        reason = among(cells.smallest)
        if cells.overflowed:
            reason = (
                f"groups and kept values make over {MOST_CELLS:,} combinations, too many to check"
            )
        risk = risk_of(
            self.real, self._audit, 1 / cells.smallest, reason, "all rows", cells.smallest
        )
        alike = "people who" if risk.person else "rows that"
        statement = (
            f"The smallest group has {risk.smallest_cell:,} or more {alike} look alike, and an "
            f"attacker finds at most {in_a_hundred(risk.found)} in 100 (the limit is "
            f"{risk.limit * 100:g}). That holds {for_each(risk.person)}. What a group has in "
            "common isn't hidden."
        )
        advice, needed = None, people_needed(risk.limit)
        if needed > self.transform.step.size:
            advice = f"For larger groups, use microaggregate:size={needed} in --method."
        privacy, anyway = Privacy.of("groups", statement, risk.person), math.ceil(risk.found * 100)
        return Guarantee(risk, privacy, refusal(self.real, risk, advice, anyway / 100))

    @cached_property
    def _audit(self) -> Audit:
        real = self.real
        groups = self._rehearsal.cells
        assert groups is not None
        everyone = None if real.holds_every_row else real.population.people
        shared = homogeneity.attack(groups, real.sample.people, dict(self._categories()), everyone)
        return replace(Audit.of(self._attack()), homogeneity=shared)

    def _categories(self) -> Iterator[tuple[str, Array]]:
        """The sample's private categories and flags as codes, with -1 for pooled and missing."""
        for kind in self.transform.encoding.columns:
            column = self.real.sample.rows[kind.name]
            if isinstance(kind, Shares):
                shares = kind.read(column)[:, : len(kind.named)]
                yield kind.name, np.where((shares == 1).any(axis=1), shares.argmax(axis=1), -1)
            elif isinstance(kind, Category):
                codes = kind.values(column)
                yield kind.name, np.where(codes < len(kind.named), codes, -1)
            elif isinstance(kind, Number) and kind.varies:
                values = kind.read(column)
                missing = np.isnan(values)
                low, high = np.fmin.reduce(values), np.fmax.reduce(values)
                if (missing | (values == low) | (values == high)).all():
                    yield kind.name, np.where(missing, -1, values == high)

    def _final_transform(self, plain: Transform) -> GroupedTransform:
        real, steps, keep = self.real, plain.chain.steps, self.roles.keep
        at, step = [(i, s) for i, s in enumerate(steps) if isinstance(s, Microaggregate)][-1]
        if real.population.people < step.size:
            raise InputError(
                f"The source has {real.population.people} people, too few for one group of "
                f"{step.size}. Release it together with another batch."
            )
        needed = max(step.size, people_needed(self.job.max_risk))
        transform = GroupedTransform(
            **vars(plain),
            before=Chain(steps[:at]),
            step=step,
            after=Chain(steps[at + 1 :]),
            keep=keep,
            person=real.population.person,
            most=needed if keep else PEOPLE_COUNTED * needed,  # Kept values make many more cells.
        )
        self._cells, moves = self._count_and_merge(transform, needed)
        return replace(transform, moves=moves)

    def _count_and_merge(self, transform: GroupedTransform, needed: int) -> tuple[Counts, Moves]:
        """The people of each cell, once the thin ones have joined others. It may take a pass."""
        real, encoding, step = self.real, transform.encoding, transform.step
        is_long = self.rows >= 2 * len(real.sample.rows)
        if is_long and not transform.keep and not transform.before.draws_per_row:
            # A group that is full in the sample is full in the table.
            cells = Counts.of(transform.cells(real.encoded(encoding), None))
            if len(cells.ids) == len(step.centres_) and cells.smallest >= needed:
                return cells, Moves()
        table = real.table
        rows = encoded(table, encoding, table.partitions(transform.width), transform.carried)
        cells = table.runner.total("Counting groups", mapped(rows, transform.count_cells))
        moves = Moves.filling(cells, step.centres_, step.size)
        return cells.renamed(moves.destinations), moves

    def _write(self, writer: Writer) -> tuple[Measured, Parts]:
        writer = replace(writer, salt_each_row=True)
        return writer.write_mixed(self.real.table, self.rows, self.kept_bytes)
