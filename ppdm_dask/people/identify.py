"""Who a person is, when the owner hasn't said. Names and types decide that, and never values."""

import math
import shlex
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import value_type
from ppdm_dask.columns import names
from ppdm_dask.columns.values import as_text, family_of
from ppdm_dask.errors import InputError
from ppdm_dask.keys.secret import Secret
from ppdm_dask.people.person import Census, Person
from ppdm_dask.shapes import SHAPES, shapes
from ppdm_dask.sources import Block, Table

NO_PERSON = "none"
MOST_COUNTED, MOST_SHOWN = 12, 4  # Columns, when asking who a person is.
MEASURED = ["amount", "point", "comma", "day", "time", "zoned time", "date"]


class Doubt(InputError):
    """It isn't settled who a person is."""


def plainly_named(table: Table, pseudonym: str | None, dropped: Collection[str]) -> list[str]:
    """The columns that are plainly a person's: the pseudonym first, then ids, then contacts."""
    found = [
        field.name
        for field in table.schema
        if names.is_plain_person(field) and (field.name not in dropped or _reads(table, field))
    ]
    return sorted(found, key=lambda name: (name != pseudonym, names.is_contact(name)))


def who_is_a_person(table: Table, pseudonym: str | None) -> Doubt:
    """The refusal for a table with no plainly named person. Values only shape its advice."""
    likely = "; ".join(
        f"{option(name)} ({census.rows_per_id:,.1f} rows for each value)"
        for name, census in _likely(table, pseudonym)
    )
    advice = f"Add the one that fits: {likely}; or" if likely else "Add --person NAME, or"
    return Doubt(
        "Who is a person here? A release protects all of a person's rows together, so it needs the "
        "column that tells people apart, and none is plainly named so, as customer_id or email "
        f"would be. {advice} --person {NO_PERSON} if nobody has more than one row."
    )


def option(column: str) -> str:
    """As it can be pasted into a shell."""
    return f"--person {shlex.quote(column)}"


def _likely(table: Table, pseudonym: str | None) -> list[tuple[str, Census]]:
    def is_named(name: str) -> bool:
        return name == pseudonym or names.is_id(name) or names.is_someone(name)

    fields = [f for f in table.schema if is_named(f.name) or _could_be_id(f)]
    fields.sort(key=lambda f: (not is_named(f.name), family_of(f.type) != "text"))
    columns = [f.name for f in fields[:MOST_COUNTED] if _reads(table, f)]
    if not columns:
        return []
    counts = table.reduce("Looking for people", columns, partial(_count, columns))
    found = [
        (name, census)
        for name, census in zip(columns, counts or (), strict=False)
        # With fewer values, it is more likely a category.
        if census.identified > (2 if names.is_someone(name) else math.sqrt(census.rows))
    ]

    def rank(each: tuple[str, Census]) -> tuple[bool, bool, bool, int]:
        name, census = each
        is_unique = census.rows_per_person == 1
        return not names.is_someone(name), names.is_event_id(name), is_unique, -census.identified

    return sorted(found, key=rank)[:MOST_SHOWN]


def _could_be_id(field: pa.Field) -> bool:
    is_typed = family_of(field.type) == "text" or pa.types.is_integer(value_type(field.type))
    return is_typed and not names.is_measurement(field.name)


def _count(columns: Sequence[str], block: Block) -> tuple[Census, ...]:
    """Text such as $1,234 or 31/01/2026 is nobody's id."""
    counts = []
    for name in columns:
        found = np.take(SHAPES, shapes(as_text(block.table[name][:100])[0][:100]))
        is_measured = np.isin(found, MEASURED).sum() > len(found) / 2
        person = Person((name,), Secret.from_seed(0))
        counts.append(Census(0) if is_measured else Census.of(person, block))
    return tuple(counts)


def _reads(table: Table, field: pa.Field) -> bool:
    try:
        table.select([field.name])
    except InputError:  # Its files disagree on its type.
        return False
    return True
