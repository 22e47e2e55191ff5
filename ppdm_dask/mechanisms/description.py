"""What the owner is told about the people and about each column. None of it is released."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ppdm_dask.columns.kinds import Category, Kind, Log, Number, Shares
from ppdm_dask.encoding import Encoding
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.people.days import as_date
from ppdm_dask.people.plan import Plan
from ppdm_dask.planning.planner import Prepared

ORIGINS = {
    "recency": "days since the last {}",
    "tenure": "days since the first {}",
    "distinct": "how many different values of {}",
}


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # Arrow's, or "summary" for a column that we made.
    role: str
    note: str
    missing: int | None = None  # None if the column wasn't read.
    clipped: int = 0
    pooled: int = 0  # Rows whose category is too rare to name.
    drift: float | None = None  # In fitted standard deviations; None unless a key was reused.
    kind: str | None = None  # As --column would pin it.
    choice: str | None = None  # What was decided from the values, beyond what the type says.
    unparsed: int = 0  # Of the missing values, those that are text that couldn't be read.
    origin: str | None = None  # What a summary was made from.


@dataclass(frozen=True)
class People:
    person: str | None  # The columns that tell them apart. None if each row is a person.
    count: int  # Beyond 16,000 it is an estimate, within about 1%.
    source_rows: int
    summarised: bool  # Whether SOURCE was taken for a table of events.
    rows_without_id: int  # They are left out of events, and elsewhere each is a person.
    placeholder_rows: int  # Roughly, of ids that have a large part of all rows.
    as_of: str | None  # The day that recency and tenure count back from.
    unmatched: dict[str, int]  # For each joined table, the people it lacks, as the sample tells.


@dataclass(frozen=True)
class Description:
    people: People
    columns: list[Column]


@dataclass(frozen=True)
class Tallies:
    """By column."""

    missing: Mapping[str, int] = field(default_factory=dict)
    unparsed: Mapping[str, int] = field(default_factory=dict)
    clipped: Mapping[str, int] = field(default_factory=dict)
    pooled: Mapping[str, int] = field(default_factory=dict)
    drift: Mapping[str, float] = field(default_factory=dict)


def describe_people(data: Dataset, plan: Plan, day: int, unmatched: list[int]) -> People:
    census, is_events = data.census, plan.tables[0].is_events
    return People(
        person=str(data.person) or None,
        count=census.identified if is_events else census.people,
        source_rows=census.rows,
        summarised=is_events,
        rows_without_id=census.anonymous,
        placeholder_rows=census.placeholder_rows,
        as_of=str(as_date(day)) if plan.has_time else None,
        unmatched={t.name: n for t, n in zip(data.tables[1:], unmatched[1:], strict=True)},
    )


def describe_columns(
    data: Dataset,
    prepared: Prepared,
    encoding: Encoding,
    tallies: Tallies,
    notes: Mapping[str, str],
    is_encoded: bool = True,
) -> list[Column]:
    """The source's columns, and then those that summaries made. `notes` are for those carried."""
    roles, plan = prepared.roles, prepared.plan
    encoded = {kind.name: kind for kind in encoding.columns}
    read = {kind.name: kind for table in plan.tables for kind in table.kinds}

    def treat(kind: Kind, pooled: int) -> str:
        return _treatment(kind, encoding, pooled) if is_encoded else "drawn in its own values"

    def private(kind: Kind, type: str, note: str) -> Column:
        name, pooled = kind.name, tallies.pooled.get(kind.name, 0)
        return Column(
            name,
            type,
            "private",
            "; ".join(filter(None, [note, _choice(kind), treat(kind, pooled)])),
            tallies.missing.get(name),
            tallies.clipped.get(name, 0),
            pooled,
            tallies.drift.get(name),
            str(kind),
            _choice(kind),
            tallies.unparsed.get(name, 0),
            note or None,
        )

    columns = []
    for each in data.schema:
        name, type, missing = each.name, str(each.type), tallies.missing.get(each.name)
        if kind := read.get(name) or encoded.get(name):
            type = str(kind.typed(each.type))
        if kind := read.get(name):
            made = ", ".join(filter(encoded.__contains__, plan.made_from(name)))
            note = "; ".join(
                filter(None, [f"makes {made or 'nothing that varies'}", _choice(kind)])
            )
            columns.append(
                Column(
                    name, type, "summarised", note, missing, kind=str(kind), choice=_choice(kind)
                )
            )
        elif name in encoded:
            columns.append(private(encoded[name], type, ""))
        else:
            role = roles.role_of(name)
            note = roles.left_out.get(name) or notes[name]
            columns.append(
                Column(name, type, role, note, missing, pooled=tallies.pooled.get(name, 0))
            )
    columns += [
        private(encoded[name], "summary", how)
        for name, how in origins(plan).items()
        if name in encoded
    ]
    uncompared = data.source.count_uncompared()
    return [replace(c, unparsed=c.unparsed + uncompared.get(c.name, 0)) for c in columns]


def origins(plan: Plan) -> dict[str, str]:
    """What each summary was made from."""
    found = {}
    for table in plan.tables:
        if table.count:
            found[table.count] = "how many rows"
        for each in table.summaries:
            found[each.name] = ORIGINS.get(each.how, f"{each.how} of {{}}").format(each.column)
            if each.by:
                found[each.name] += f" where {each.by} is {each.value}"
    return found


def _choice(kind: Kind) -> str | None:
    if kind.pinned:
        return None
    found = [kind.why]
    if isinstance(kind, Log) and kind.why:
        found = [f"{kind.why}, so a logarithm"]
    if kind.missing:
        found.append(f"codes like {kind.missing[0]} are missing")
    return "; ".join(filter(None, found)) or None


def _treatment(kind: Kind, encoding: Encoding, pooled: int) -> str:
    if isinstance(kind, Shares):
        return f"{len(kind.named)} named"
    if isinstance(kind, Category):
        return f"{encoding.categories}: {len(kind.named)} named, {pooled:,} rows pooled"
    if isinstance(kind, Number) and not kind.varies:
        return "constant"
    scaled = "z-scored" if encoding.standardize else "in its own units"
    return f"logarithm, {scaled}" if isinstance(kind, Log) and not kind.why else scaled
