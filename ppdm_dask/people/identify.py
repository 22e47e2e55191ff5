"""Which columns tell people apart, when the user hasn't said."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from ppdm_dask.columns import names
from ppdm_dask.columns.choosing import HANDFUL
from ppdm_dask.columns.text import EMAIL, is_marker, matches
from ppdm_dask.columns.values import as_text, family_of
from ppdm_dask.errors import InputError, listed
from ppdm_dask.keys.secret import Secret
from ppdm_dask.people.census import Census
from ppdm_dask.people.person import Person
from ppdm_dask.sources import Table
from ppdm_dask.sources.table import Partition, Scan

AGREEMENT = 1.06  # Ids whose rows for each value differ by more than this are of different things.
NO_PERSON = "none"


class Doubt(InputError):
    """The data doesn't settle who a person is."""


@dataclass(frozen=True)
class Identity:
    person: Person
    census: Census
    aliases: tuple[str, ...] = ()  # Other columns that name the same people.


def identify(
    table: Table,
    secret: Secret,
    given: Sequence[str] | None,
    pseudonym: str | None,
    features: Collection[str],
    dropped: Collection[str],
) -> Identity:
    """`given`, else a column named for a person, else the pseudonym, else each row.

    Raises InputError where the data leaves real doubt. `features` are columns that the user wants
    transformed, and so takes for no id.
    """

    def count(columns: Sequence[str]) -> dict[str, Census]:
        candidates = [Person((name,), secret) for name in columns]
        return dict(zip(columns, Census.take(table, candidates), strict=True)) if columns else {}

    def as_given(columns: Sequence[str]) -> Identity:
        person = Person(tuple(columns), secret)
        return Identity(person, *Census.take(table, [person]))  # type: ignore[arg-type]

    if given is not None:
        return as_given(given)
    fields = [f for f in table.schema if _could_be_id(table, f, f.name in dropped)]
    certain = [f.name for f in fields if names.is_person_id(f.name)]
    fields = [f for f in fields if f.name not in features and f.name not in certain]
    likely = [f.name for f in fields if _is_named_for_a_person(f)]
    found = {
        name: census
        for name, census in count([*certain, *likely]).items()
        if census.identified and (name in certain or not _is_category(census))
    } or count(_holding_emails(table, [f.name for f in fields if family_of(f.type) == "text"]))
    if found:
        return _one_of(found, secret)
    if pseudonym:
        return as_given([pseudonym])

    ids = count([f.name for f in fields if names.is_id(f.name)])
    ids = {name: each for name, each in ids.items() if each.identified and not _is_category(each)}
    if repeating := [name for name, each in ids.items() if _rows_per_id(each) > AGREEMENT]:
        raise _doubt(f"values of {listed(repeating)} repeat, and no column is named for a person")
    if unknown := [name for name in ids if not names.is_event_id(name)]:
        return Identity(Person((unknown[0],), secret), ids[unknown[0]])
    return as_given([])


def _could_be_id(table: Table, field: pa.Field, is_dropped: bool) -> bool:
    if field.name in table.blank or family_of(field.type) == "time" or field.type == pa.bool_():
        return False
    try:
        return bool(table.select([field.name] if is_dropped else [])) or not is_dropped
    except InputError:  # Its files disagree on its type, and dropping it is the way out.
        return False


def _is_named_for_a_person(field: pa.Field) -> bool:
    is_amount = family_of(field.type) != "text" and "mail" in field.name.lower()
    return names.is_person_word(field.name) and not is_amount


def _is_category(census: Census) -> bool:
    return census.identified <= HANDFUL and census.rows - census.anonymous > 2 * census.identified


def _rows_per_id(census: Census) -> float:
    if census.rows_per_person == 1:
        return 1.0
    return (census.rows - census.anonymous - census.placeholder_rows) / census.identified


def _one_of(found: dict[str, Census], secret: Secret) -> Identity:
    """Of columns that all name people, the one that names most rows, if they agree."""
    # A sparse column has the ids of a few people, who may not be like the rest.
    fullest = min(census.anonymous for census in found.values())
    compared = [c for c in found.values() if c.anonymous <= max(c.rows / 2, fullest)]
    if max(map(_rows_per_id, compared)) > AGREEMENT * min(map(_rows_per_id, compared)):
        raise _doubt(f"{listed(found)} each look like a person, but divide the rows differently")
    best = min(found, key=lambda name: found[name].anonymous + found[name].placeholder_rows)
    return Identity(Person((best,), secret), found[best], tuple(n for n in found if n != best))


def _doubt(reason: str) -> Doubt:
    return Doubt(
        f"It isn't clear who a person is: {reason}. Name the column that tells people apart with "
        f"--person, or give --person {NO_PERSON} if each row is a different person."
    )


def _holding_emails(table: Table, columns: Sequence[str]) -> list[str]:
    if not columns:
        return []
    look = partial(_emails_in_first_block, table.scan(table.select(columns)))
    found = table.runner.reduce("Looking for addresses", look, table.partitions()[:2])
    return list(dict.fromkeys(found or []))


def _emails_in_first_block(scan: Scan, partition: Partition) -> list[str]:
    found = []
    for block in scan(partition):
        for name in block.table.column_names:
            values = as_text(block.table[name])[0][:1_000]
            if 2 * matches(values, EMAIL).sum() > (~is_marker(values)).sum():
                found.append(name)
        break
    return found
