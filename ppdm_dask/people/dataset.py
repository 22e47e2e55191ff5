"""A run's input: SOURCE and the tables joined to it, with their roles and their people."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

import pyarrow as pa

from ppdm_dask.arrow import value_type
from ppdm_dask.columns.kinds import Kind
from ppdm_dask.columns.pins import Pins
from ppdm_dask.columns.roles import Roles
from ppdm_dask.errors import InputError
from ppdm_dask.people.days import Window, last_day
from ppdm_dask.people.person import Census, Person
from ppdm_dask.people.plan import Plan, Request, unused
from ppdm_dask.people.views import typed
from ppdm_dask.sources import Table
from ppdm_dask.sources.views import Renamed
from ppdm_dask.summary import merge


@dataclass(frozen=True, repr=False)
class Dataset:
    tables: Sequence[Table]  # SOURCE, which decides who is released, and then the joined ones.
    owners: dict[str, int]  # For each column, the number of the table that it is read from.
    roles: Roles
    person: Person
    census: Census  # Of SOURCE.
    pins: Pins
    summaries: dict[str, list[str]] | None  # What --summarise asks for, if it was given.
    as_of: date | None
    rivals: Sequence[str] = ()  # Other plainly named columns, unless the owner chose the person.
    dropped: Sequence[str] = ()  # As in `Request`.

    @property
    def source(self) -> Table:
        return self.tables[0]

    @property
    def schema(self) -> pa.Schema:
        return schema_of(self.tables, self.owners)

    @property
    def request(self) -> Request:
        return Request(
            self.schema,
            self.owners,
            list(map(label_of, self.tables)),
            [getattr(table, "names", {}) for table in self.tables],
            self.person.columns,
            self.rivals,
            self.roles,
            self.pins,
            self.summaries,
            self.as_of,
            self.dropped,
        )

    def window(self, plan: Plan, table: int) -> Window:
        """The days whose events count. SOURCE's rows have already passed its --where."""
        return Window.until(self.as_of) & (self._where(plan) if table else Window())

    def given_day(self, plan: Plan) -> int | None:
        """The day that recency counts back from, if the options tell it."""
        last = Window.until(self.as_of).last if self.as_of else self._where(plan).last
        return int(last) if math.isfinite(last) else None

    def last_day(self, plan: Plan) -> int:
        """The exact end of its events. It takes a pass over their times."""
        counted: list[dict[int, int]] = [{}]
        for number in plan.clocks:
            time = plan.tables[number].time_kind
            count = partial(self.window(plan, number).tally, time)
            counted.append(self.tables[number].reduce("Finding the last day", [time.name], count))
        return last_day(merge(counted))

    def _where(self, plan: Plan) -> Window:
        if not (plan.follows_where and plan.tables[0].time):
            return Window()
        return Window.of_where(self.source, plan.tables[0].time_kind)

    def among(self, table: int, names: Iterable[str]) -> list[str]:
        """Those of the columns that are this table's."""
        return [name for name in names if self.owners.get(name) == table]

    def typed(self, columns: Collection[str], kinds: Sequence[Kind] = ()) -> Dataset:
        """With exact types for those of the columns that have none. Not for a private release."""
        return self.with_tables([typed(table, columns, kinds) for table in self.tables])

    def with_tables(self, tables: Sequence[Table]) -> Dataset:
        """Integers of any width hash alike, and so does everything else."""
        is_mixed = any(
            len({pa.types.is_integer(value_type(t.schema.field(name).type)) for t in tables}) > 1
            for name in self.person.columns
        )
        untyped = frozenset(n for n, owner in self.owners.items() if n in tables[owner].untyped)
        person, roles = replace(self.person, as_text=is_mixed), replace(self.roles, untyped=untyped)
        return replace(self, tables=tables, person=person, roles=roles)

    def leaving_out(self, name: str, reason: str) -> Dataset:
        pins = Pins({pinned: kind for pinned, kind in self.pins.kinds.items() if pinned != name})
        return replace(self, roles=self.roles.leaving_out({name: reason}), pins=pins)

    def check_unchanged(self) -> None:
        for table in self.tables:
            (table.table if isinstance(table, Renamed) else table).check_unchanged()


def schema_of(tables: Sequence[Table], owners: dict[str, int]) -> pa.Schema:
    return pa.schema(tables[owner].schema.field(name) for name, owner in owners.items())


def join(
    source: Table, others: Sequence[Table], person: Sequence[str], plan: Plan | None
) -> tuple[list[Table], dict[str, int]]:
    """The tables, with no column name in two of them, and the table that each name is of.

    A joined column whose name is taken gets its table's name in front. Under a key, `plan` says
    which columns each table gives, so that a new column elsewhere can't take their place.
    """
    if others and not person:
        raise InputError("--join matches people by their id, and there is none. Give --person.")
    if plan and len(plan.tables) != 1 + len(others):
        raise InputError(
            f"The key was made with {len(plan.tables) - 1} joined table(s), and this run has "
            f"{len(others)}. Give the same tables with --join, in the same order."
        )
    tables, owners = [source], dict.fromkeys(source.schema.names, 0)
    for number, table in enumerate(others, 1):
        if plan:
            names = plan.tables[number].columns
        else:
            own = [name for name in table.schema.names if name not in person]
            prefixed = {name: f"{label_of(table)}_{name}" for name in own if name in owners}
            names = {unused(prefixed[n], [*owners, *own]) if n in prefixed else n: n for n in own}
        for name in [*person, *names.values()]:
            if name not in table.schema.names:
                raise InputError(f"The joined table {table.name} lacks the column {name!r}.")
        tables.append(Renamed(table, {name: name for name in person} | names))
        owners |= dict.fromkeys(names, number)
    return tables, owners


def label_of(table: Table) -> str:
    """`refunds`, for `s3://shop/refunds.parquet`."""
    parts = [part.partition(".")[0] for part in re.split(r"[/\\]", table.name)]
    return next((part for part in reversed(parts) if part.isidentifier()), "joined")
