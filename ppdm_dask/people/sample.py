"""A sample of people, each taken by their own hash, and so whoever else is in the table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import without_unused_text
from ppdm_dask.engine import Runner
from ppdm_dask.keys.hashing import position_hashes
from ppdm_dask.people.combiners import Extreme, Pick, States, Varies
from ppdm_dask.people.person import Person
from ppdm_dask.people.plan import ID, VARIES
from ppdm_dask.sources import Block, Table
from ppdm_dask.sources.blocks import conform
from ppdm_dask.sources.memory import InMemory
from ppdm_dask.sources.views import Restricted
from ppdm_dask.summary import Array, merge

HELD_BYTES = 2**27
LOT = "\0lot"  # A random number for each row. The lowest stands for a person who isn't summarised.


@dataclass(frozen=True, repr=False)
class Sample:
    """One row for each sampled person, unless it is `of_all_rows`."""

    rows: pa.Table
    people: Array  # Hashes.
    rate: float = 1.0  # The chance that a person is in it.

    @classmethod
    def of_all_rows(cls, table: Table, columns: Sequence[str], person: Person) -> Sample:
        """A small table whole and in its own order, even where a person has several rows."""
        names = [*columns, *person.columns]
        if not (found := table.reduce("Reading", names, partial(_with_people, person))):
            return cls(table.select(names).empty_table(), np.zeros(0, np.uint64))
        return cls(pa.concat_tables(found[0]).combine_chunks(), np.concatenate(found[1]))

    def thinned(self, rate: float) -> Sample:
        """The people who would have been taken at this lower rate."""
        taken = self.people <= _highest_hash(rate)
        return Sample(self.rows.filter(taken), self.people[taken], rate)

    def first(self, count: int) -> Sample:
        """The `count` people with the lowest hashes, who are a uniform sample too."""
        if count >= len(self.people):
            return self
        rows = np.sort(np.argpartition(self.people, count)[:count])
        return Sample(self.rows.take(rows), self.people[rows], self.rate * count / len(self.people))


def _with_people(person: Person, block: Block) -> tuple[list[pa.Table], list[Array]]:
    return [block.table], [person.hashes(block)]


@dataclass(frozen=True, repr=False)
class Glance:
    """All that planning needs of each person's rows, which takes no plan to work out.

    That is one of them, by lot; whether they differ in each of the `compared` columns; and, for
    each of the `rivals` to the person's columns, one id and whether there are others.
    """

    person: Person
    columns: Sequence[str]
    compared: Sequence[str] = ()
    rivals: Sequence[str] = ()

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys([*self.columns, *self.person.columns, *self.rivals]))

    def at(self, table: Table, states: States | None = None) -> Sample:
        """Its people must fit in memory. It takes a pass, unless their `states` are given."""
        if not self.person.columns:
            return Sample.of_all_rows(table, self.columns, self.person)
        states = states or table.reduce("Drawing lots", self.reads, self)
        people, columns = (states or self(blank_block(table.select(self.reads)))).finish()
        ids = [ID + name for name in self.rivals]
        rows = pa.table(columns, [*self.reads, *ids, *(VARIES + n for n in [*self.compared, *ids])])
        return Sample(rows, people) if states else Sample(rows[:0], people[:0])

    def __call__(self, block: Block) -> States:
        rows = block.table.append_column(LOT, [lots(self.person, block)])
        for name in self.rivals:  # As hashes, so that two spellings of one address agree.
            hashed, known = Person((name,), self.person.secret).identify(rows)
            id = np.where(True if known is None else known, hashed >> np.uint64(11), np.nan)
            rows = rows.append_column(ID + name, [id])
        ids = [ID + name for name in self.rivals]
        lowest, varies = [Extreme(n, np.fmin) for n in ids], map(Varies, [*self.compared, *ids])
        combiners = [Pick(self.reads, [LOT]), *lowest, *varies]
        return States.of(combiners, rows, self.person.hashes(block))


def lots(person: Person, block: Block) -> Array:
    return position_hashes(block.positions, person.secret.derive("lots"))


def blank_block(schema: pa.Schema) -> Block:
    """One row of nulls, from which to learn the types of what rows become."""
    return Block(conform(pa.table({"": [None]}), schema, ""), 0, str)


def sample_of(table: Table, person: Person, rate: float) -> Table:
    """All rows of each person with probability `rate`, whoever else is in the table."""
    test = partial(is_sampled, person, rate)
    return Restricted(table, test, person.columns) if rate < 1 else table


def is_sampled(person: Person, rate: float, block: Block) -> Array:
    return person.hashes(block) <= _highest_hash(rate)


def _highest_hash(rate: float) -> np.uint64:
    return np.uint64(min(int(rate * 2**64), 2**64 - 1))


def take_sample(
    table: Table, glance: Glance, test: Callable[[Block], Array], also: Callable[[Block], Any]
) -> tuple[Table, Sample, Any]:
    """In one pass: the rows that pass `test`, a glance at them, and what `also` makes of all rows.

    The rows are held in memory if they are few. If the sampled people have very many rows, the
    table reads the source again for each pass. Its content is the same either way.
    """
    visit = partial(_visit, glance, test, also)
    held, summary = table.reduce("Sampling", glance.reads, visit) or (None, None)
    if not held:
        nothing = InMemory(table.select(glance.reads).empty_table(), Runner(), table.name)
        return nothing, glance.at(nothing), summary
    if held.states:
        drawn: Table = Restricted(table, test, glance.person.columns)
    else:
        rows = pa.concat_tables(block.table for block in held.blocks)
        positions = np.concatenate([block.positions for block in held.blocks])
        drawn = InMemory(rows, Runner(), table.name, positions)
    return drawn, glance.at(drawn, held.states), summary


@dataclass(frozen=True, repr=False)
class _Held:
    """Rows, until they take too many bytes, and from then on only the states of a glance."""

    glance: Glance
    blocks: list[Block]
    size: int
    states: States | None = None

    def __add__(self, other: _Held) -> _Held:
        both = replace(self, blocks=self.blocks + other.blocks, size=self.size + other.size)
        # If each row is a person, the rate has set the size.
        if both.size <= HELD_BYTES or not self.glance.person.columns:
            return both
        states = merge([self.states, other.states, *map(self.glance, both.blocks)])
        return replace(both, blocks=[], states=states)


def _visit(
    glance: Glance, test: Callable[[Block], Array], also: Callable[[Block], Any], block: Block
) -> tuple[_Held | None, Any]:
    passes = test(block)
    if not passes.any():
        return None, also(block)
    taken = block if passes.all() else block.take(np.flatnonzero(passes))
    rows = without_unused_text(taken.table)
    return _Held(glance, [Block(rows, 0, str, taken.positions)], rows.nbytes), also(block)
