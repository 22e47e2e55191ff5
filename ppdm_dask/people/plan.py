"""How the rows of SOURCE and of joined tables become one row for each person. The key stores it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import pyarrow as pa
from pydantic import BaseModel

from ppdm_dask.columns.kinds import Category, Kind, Log, StoredKind
from ppdm_dask.columns.pins import Pins
from ppdm_dask.columns.roles import Roles
from ppdm_dask.people.summaries import ACTIVITY_WEIGHT, BY, HOWS

# Before a column's name, in the glance at a person's rows that a plan is made from.
VARIES, ID = "\0varies in ", "\0id in "


@dataclass(frozen=True)
class Request:
    """What a plan is made from, beside counts: the options, and the tables' names and types."""

    schema: pa.Schema
    owners: Mapping[str, int]  # For each column, the number of its table.
    labels: Sequence[str]  # Of the tables.
    own_names: Sequence[Mapping[str, str]]  # For each joined table, as in `TablePlan.columns`.
    person: Sequence[str]
    rivals: Sequence[str]
    roles: Roles
    pins: Pins
    summaries: dict[str, list[str]] | None
    as_of: date | None
    dropped: Sequence[str]  # Names in --drop that no table has, and that a summary may.

    @property
    def reshapes(self) -> bool:
        """Whether the options ask that a person's row be made from several."""
        return len(self.labels) > 1 or self.summaries is not None or self.as_of is not None

    def among(self, table: int, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.owners.get(name) == table]


class Summary(BaseModel, frozen=True, extra="forbid", defer_build=True):
    name: str  # Of the column that it makes.
    column: str
    how: str
    by: str | None = None  # It is of the rows in which this column has `value`.
    value: str | None = None

    @property
    def is_shares(self) -> bool:
        return self.how == "shares"


class TablePlan(BaseModel, frozen=True, extra="forbid", defer_build=True):
    columns: dict[str, str] = {}  # Of a joined table: from our name for each to its own.
    as_is: list[str] = []  # The private columns that are taken from one of the person's rows.
    # The rest is for a table of events.
    count: str | None = None  # The name of the column that counts a person's rows.
    kinds: list[StoredKind] = []  # How the summarised columns, and the time, are read.
    summaries: list[Summary] = []
    time: str | None = None
    dropped: list[str] = []  # Of the columns that it makes.

    @property
    def is_events(self) -> bool:
        return self.count is not None

    def kind_of(self, column: str) -> Kind:
        return next(kind for kind in self.kinds if kind.name == column)

    @property
    def time_kind(self) -> Kind:
        return self.kind_of(str(self.time))

    def code_of(self, summary: Summary) -> int:
        """The place of its `value` among those of its `by`."""
        kind = self.kind_of(str(summary.by))
        assert isinstance(kind, Category)
        return kind.named.index(str(summary.value))

    def specs(self, column: str) -> list[str]:
        """The column's summaries, as --summarise would ask for them."""
        own = (s for s in self.summaries if s.column == column)
        return list(dict.fromkeys(s.how + BY + s.by if s.by else s.how for s in own))

    def made(self) -> list[Kind]:
        """The kinds of the columns that summarising makes."""
        kinds = [HOWS[s.how].kind(self.kind_of(s.column)).but(name=s.name) for s in self.summaries]
        kinds = [Log(name=self.count, weight=ACTIVITY_WEIGHT), *kinds] if self.count else []
        return [kind for kind in kinds if kind.name not in self.dropped]


class Plan(BaseModel, frozen=True, extra="forbid", defer_build=True):
    tables: list[TablePlan]  # SOURCE first.
    follows_where: bool = False  # Whether --where sets the window and the day. Not in older keys.

    @property
    def reshapes(self) -> bool:
        """Whether a person's row is made from several, and not just read."""
        return len(self.tables) > 1 or self.tables[0].is_events

    @property
    def has_time(self) -> bool:
        return any(table.time for table in self.tables)

    @property
    def clocks(self) -> list[int]:
        """The tables whose events tell the day: SOURCE, or else the joined ones that have times."""
        timed = [number for number, table in enumerate(self.tables) if table.time]
        return [0] if 0 in timed else timed

    @property
    def private(self) -> list[str]:
        """The columns that are read from the tables to make private ones."""
        return [name for t in self.tables for name in [*t.as_is, *(k.name for k in t.kinds)]]

    @property
    def counts(self) -> list[str]:
        """The columns that summaries make by counting."""
        distinct = [s.name for table in self.tables for s in table.summaries if s.how == "distinct"]
        return [*(table.count for table in self.tables if table.count), *distinct]

    def without(self, left_out: Collection[str]) -> Plan:
        """For a key, once some columns have proved to hold nothing."""
        tables = [
            table.model_copy(
                update={
                    "as_is": [name for name in table.as_is if name not in left_out],
                    "columns": {
                        ours: own
                        for ours, own in table.columns.items()
                        if ours not in table.as_is or ours not in left_out
                    },
                }
            )
            for table in self.tables
        ]
        return self.model_copy(update={"tables": tables})

    def made_from(self, column: str) -> list[str]:
        summaries = (summary for table in self.tables for summary in table.summaries)
        return [summary.name for summary in summaries if column in (summary.column, summary.by)]


def unused(name: str, taken: Collection[str]) -> str:
    candidates = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return name if name not in taken else next(each for each in candidates if each not in taken)
