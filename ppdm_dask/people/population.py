"""All the rows that are released or linked. Summaries take one shuffle, of states, not events."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.bag as db
import numpy as np
import pyarrow as pa

from ppdm_dask.engine.bags import mapped
from ppdm_dask.engine.buckets import buckets_for, deal
from ppdm_dask.errors import InputError
from ppdm_dask.keys.secret import Secret
from ppdm_dask.people.combiners import States
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.people.person import Person
from ppdm_dask.people.plan import Plan
from ppdm_dask.people.sample import Sample, sample_of
from ppdm_dask.people.summarising import Joined, Summariser, join_states
from ppdm_dask.sources import Block, Table
from ppdm_dask.sources.blocks import block_rows
from ppdm_dask.sources.table import Partition, Scan
from ppdm_dask.summary import Array

Parcel = dict[int, list[pa.Table]]  # States, by the number of their table.
_Bucket = tuple[int, int, tuple[pa.Table, Array]]  # Its number, a block's rows, and `_whole`.


@dataclass(frozen=True, repr=False)
class Population:
    """SOURCE's own rows or, if the plan reshapes them, one for each person."""

    table: Table
    person: Person
    rows: int
    people: int
    day: int = 0  # That recency counts back from.
    unmatched: Sequence[int] = (0,)  # For each table, how many of the people it lacks.

    @classmethod
    @contextmanager
    def open(cls, data: Dataset, plan: Plan, carried: Sequence[str]) -> Iterator[Population]:
        """Summarised people are kept on local disk or on the workers, until the block ends."""
        if not plan.reshapes:
            yield cls(data.source, data.person, data.census.rows, data.census.people)
            return
        shuffle, runner = PersonShuffle.of(data, plan, carried), data.source.runner
        parcels, receive = shuffle.parcels(data), partial(shuffle.receive, _whole)
        with runner.shuffled("Summarising", parcels, receive, shuffle.buckets) as buckets:
            if not buckets:
                timely = " on or before --as-of" if data.as_of else ""
                raise InputError(
                    f"{data.source.name} has no row{timely} with a value for {str(data.person)!r}."
                )
            rows, *unmatched = runner.reduce("Counting people", _counts, buckets).tolist()
            table = _Shuffled(data, shuffle.schema(), buckets)
            yield cls(table, replace(data.person, columns=()), rows, rows, shuffle.day, unmatched)

    def sample(self, columns: Sequence[str], size: int, secret: Secret) -> Sample:
        """All rows if there are at most `size`, and otherwise a little more than so many."""
        person, rate = self.person.salted(secret), (1.05 * size + 50) / self.rows
        return Sample.of_all_rows(sample_of(self.table, person, rate), columns, person)


@dataclass(frozen=True, repr=False)
class PersonShuffle:
    """People go to buckets by their hash, and each bucket's states are combined and joined."""

    summarisers: Sequence[Summariser]
    day: int  # That recency counts back from.
    buckets: int

    @classmethod
    def of(
        cls, data: Dataset, plan: Plan, carried: Sequence[str], day: int | None = None
    ) -> PersonShuffle:
        """Takes a pass over the events' times, unless the day is given here or by the options."""
        summarisers = Summariser.for_each(data, plan, data.person, carried)
        size, census = 0.0, data.census
        for number, (table, summariser) in enumerate(zip(data.tables, summarisers, strict=True)):
            rows = table.count_rows() if number else census.rows
            most = census.people * len(table.partitions(summariser.width, _bytes(summariser)))
            size += (rows if number else min(rows, 2 * most)) * _bytes(summariser)
        day = data.given_day(plan) if day is None else day
        return cls(summarisers, data.last_day(plan) if day is None else day, buckets_for(size))

    def reduce(self, title: str, data: Dataset, visit: Callable[[int, Joined], Any]) -> Any:
        """The merged results of `visit` on each bucket's number and people."""
        receive = partial(self.receive, visit)
        return data.source.runner.shuffle(title, self.parcels(data), receive, self.buckets)

    def schema(self) -> pa.Schema:
        states = [each.nobody() for each in self.summarisers]
        return join_states(self.summarisers, states, self.day).rows.schema

    def parcels(self, data: Dataset) -> db.Bag:
        """What a shuffle is to move."""
        bags = []
        for number, (table, each) in enumerate(zip(data.tables, self.summarisers, strict=True)):
            blocks = table.blocks(each.schema.names, table.partitions(each.width, _bytes(each)))
            bags.append(mapped(blocks, partial(self._send, number)))
        return db.concat(bags)

    def receive(self, visit: Callable[[int, Joined], Any], bucket: int, parcel: Parcel) -> Any:
        if not parcel.get(0):
            return None
        states = [
            States(each.combiners, parcel[number]) if parcel.get(number) else each.nobody()
            for number, each in enumerate(self.summarisers)
        ]
        return visit(bucket, join_states(self.summarisers, states, self.day))

    def _send(self, number: int, block: Block) -> dict[int, Parcel]:
        if not (found := self.summarisers[number](block)):
            return {}
        [states] = found.tables
        upper = states["person"].to_numpy() >> np.uint64(32)
        buckets = (upper * np.uint64(self.buckets) >> np.uint64(32)).astype(np.intp)
        return {at: {number: tables} for at, tables in deal(states, buckets, self.buckets).items()}


class _Shuffled(Table):
    is_shuffled = True

    def __init__(self, data: Dataset, schema: pa.Schema, handles: Sequence[Any]) -> None:
        self.name, self.runner, self.handles = data.source.name, data.source.runner, handles
        declared = data.schema  # Text is coded in blocks, and a kept column needs its own type.
        self.schema = pa.schema(
            declared.field(f.name)
            if pa.types.is_dictionary(f.type) and f.name in declared.names
            else f
            for f in schema
        )

    def partitions(self, width: int = 0, held_per_row: float = 0) -> Sequence[Partition]:
        rows = block_rows(8 * len(self.schema), width)
        return [(number, rows, handle) for number, handle in enumerate(self.handles)]

    def scan(self, columns: pa.Schema) -> Scan:
        return partial(_blocks, columns.names, self.name)


def _blocks(names: list[str], origin: str, partition: _Bucket) -> Iterator[Block]:
    number, rows, (table, _) = partition
    for start in range(0, len(table), rows):
        yield Block(
            table.select(names)[start : start + rows], number << 32 | start, lambda _: origin
        )


def _whole(_: int, joined: Joined) -> tuple[pa.Table, Array]:
    return joined.rows, joined.unmatched


def _counts(bucket: tuple[pa.Table, Array]) -> Array:
    table, unmatched = bucket
    return np.append(len(table), unmatched)


def _bytes(summariser: Summariser) -> int:
    """Of a state, roughly."""
    return 16 + 16 * len(summariser.taken) + 10 * len(summariser.plan.summaries)
