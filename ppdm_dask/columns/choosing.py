"""Choosing each private column's kind: from --column, its type and name, or a tally of a sample."""

import math
import shlex
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppdm_dask.columns import names
from ppdm_dask.columns.kinds import Category, Date, Kind, Number
from ppdm_dask.columns.pins import Pins
from ppdm_dask.columns.roles import IDENTIFIER, Roles
from ppdm_dask.columns.spelling import (
    ANY_DATE,
    CONVINCING,
    MOST_UNPARSED,
    Text,
    nearly_all,
    spell_dates,
    spell_dates_as_numbers,
    spell_numbers,
)
from ppdm_dask.columns.tally import FEWEST_TO_NAME, Tally
from ppdm_dask.columns.text import (
    EMAIL,
    SUFFIXES,
    is_marker,
    matches,
    parse_numbers,
    without_suffix,
)
from ppdm_dask.columns.values import as_text, family_of
from ppdm_dask.errors import ColumnError
from ppdm_dask.summary import Array

HANDFUL = 20  # An id with no more values than this is a category.
NEAR_UNIQUE = 0.9
ROW_NUMBERS = "row numbers"


def kind_by_type(field: pa.Field, pins: Pins, chosen: Collection[str] = ()) -> Kind:
    """The kind that the options, the type and the name give, before any value is seen.

    `chosen` columns were named as private, so their names are no reason to doubt them.
    """
    name, family = field.name, family_of(field.type)
    if pinned := pins.of(name):
        if not (pinned.accepts(field.type) or field.type == pa.null()):
            raise ColumnError(
                f"Column {name!r} is {field.type}, which can't be read as {pinned}.", name
            )
        return pinned
    if family == "other":
        raise ColumnError(
            f"Column {name!r} is {field.type}, which is neither a number nor text. Leave it out "
            "with --drop, or release it as it is with --keep.",
            name,
        )
    if family == "time":
        return Date(name=name)
    if (names.is_id(name) and name not in chosen) or names.is_code(name):
        return Category(name=name, why="named like a code")
    return Category(name=name) if family == "text" else Number(name=name)


def choose_kinds(
    sample: pa.Table, columns: Sequence[str], roles: Roles, pins: Pins, tally: Tally
) -> tuple[list[Kind], dict[str, str]]:
    """The kinds of the columns that stay, and the reason for each one that is left out.

    `sample` has one row for each person, and nothing is learned from it but through `tally`.
    """
    kinds = {name: kind_by_type(sample.field(name), pins, roles.chosen) for name in columns}
    texts = {
        name: _tabulate(sample[name])
        for name, kind in kinds.items()
        if isinstance(kind, Category) and not kind.pinned
    }
    numbers, dates, left_out = {}, {}, {}
    for name, holds in zip(texts, _what_they_hold(texts, tally), strict=True):
        if names.is_id(name) and name not in roles.chosen:
            if "a handful" not in holds:
                left_out[name] = IDENTIFIER
        elif "dates" in holds:
            dates[name] = texts[name]
        elif "numbers" in holds and family_of(sample[name].type) == "text" and not kinds[name].why:
            numbers[name] = texts[name]
        elif holds & {"email addresses", "near-unique text"} and name not in roles.chosen:
            left_out[name] = min(holds & {"email addresses", "near-unique text"})
    timely = {
        name: kind.read(sample[name])
        for name, kind in kinds.items()
        if type(kind) is Number and not kind.pinned and names.is_time(name)
    }
    spelled = [*spell_numbers(numbers, tally), *spell_dates(dates, tally)]
    for kind in [*spelled, *spell_dates_as_numbers(timely, tally)]:
        kinds[kind.name] = kind
    staying = [kind for name, kind in kinds.items() if name not in left_out]
    check_parsed(sample, staying, tally)
    return staying, left_out


def check_parsed(sample: pa.Table, kinds: Sequence[Kind], tally: Tally) -> None:
    """Refuse a column of which much doesn't parse. A few such values count as missing."""
    parsed = [k for k in kinds if isinstance(k, Number) and k.parses(sample[k.name].type)]
    if not parsed:
        return
    exact = [kind.unparsed(sample[kind.name]) for kind in parsed]
    counts, noise = tally.count("unparsed values", exact, math.sqrt(len(parsed)), 1 / 20)
    for kind, count in zip(parsed, counts, strict=True):
        refuse_unparsed(kind, (count - CONVINCING * noise) / tally.people)


def refuse_unparsed(kind: Kind, share: float) -> None:
    if share > MOST_UNPARSED:
        option = shlex.quote(f"{kind.name}={kind.kind}:missing=...")
        raise ColumnError(
            f"Over {MOST_UNPARSED:.0%} of column {kind.name!r} can't be read as {kind}. Mend the "
            f"values, name the marks for missing ones with --column {option}, or --drop it.",
            kind.name,
        )


def find_row_numbers(
    sample: pa.Table, kinds: Sequence[Kind], roles: Roles, rate: float, tally: Tally
) -> dict[str, str]:
    """Among fitted columns, those that only number the rows, each with the reason.

    Such whole numbers fill a range about as wide as the table is long, and yet never meet. Real
    amounts that dense would often coincide. `rate` is the part of all people that was sampled.
    """
    chances = {}
    for kind in kinds:
        if type(kind) is not Number or kind.pinned or kind.name in roles.chosen:
            continue
        density = tally.people / rate / (kind.deviation * math.sqrt(12))
        if 0.25 < density < 2 and kind.varies and not names.is_amount(kind.name):
            load = rate * density  # Sampled people for each value of the range.
            chances[kind.name] = kind, tally.people * (1 + math.expm1(-load) / load)
    if not chances:
        return {}
    exact = [_coincidences(k.read(sample[n]), tally.people / 8) for n, (k, _) in chances.items()]
    precision = min(chance for _, chance in chances.values()) / 8 / tally.people
    counts, noise = tally.count("repeated whole numbers", exact, math.sqrt(len(exact)), precision)
    return {
        name: ROW_NUMBERS
        for (name, (_, chance)), count in zip(chances.items(), counts, strict=True)
        if chance > max(5 * noise, 2 * FEWEST_TO_NAME) and count < min(chance / 2, 3 * noise + 1)
    }


def _coincidences(values: Array, excused: float) -> float:
    """All values but the distinct whole ones, and the first few missing ones."""
    values = values.astype(np.float64)  # As one missing value would make them, which rounds some.
    missing = min(int(np.isnan(values).sum()), excused)
    return len(values) - missing - len(np.unique(values[values == np.floor(values)]))


def _tabulate(column: pa.ChunkedArray) -> Text:
    """The values that are present, and how many people have each."""
    entries, places = as_text(column)
    people = np.bincount(places, minlength=len(entries) + 1)[:-1]
    entries, people = entries.filter(people > 0), people[people > 0]
    present = ~is_marker(entries)
    return pc.utf8_trim_whitespace(entries.filter(present)), people[present]


def _what_they_hold(texts: dict[str, Text], tally: Tally) -> list[set[str]]:
    if not texts:
        return []
    # A person adds 1 to one shape, and at most 1 to each of the two other counts.
    exact = [_count_shapes(*text) for text in texts.values()]
    counts, noise = tally.count("shapes of text", exact, math.sqrt(3 * len(exact)), 1 / 25)
    return [_findings(row, noise) for row in counts]


def _count_shapes(text: pa.Array, people: Array) -> Array:
    bare = without_suffix(text, *SUFFIXES)
    is_number = ~(np.isnan(parse_numbers(bare, "point")) & np.isnan(parse_numbers(bare, "comma")))
    shape = np.select([matches(text, ANY_DATE), is_number, matches(text, EMAIL)], [0, 1, 2], 3)
    return np.append(np.bincount(shape, people, 4), [len(text), np.sort(people)[-HANDFUL:].sum()])


def _findings(counts: Array, noise: float) -> set[str]:
    (dates, numbers, emails, _), (distinct, in_handful) = counts[:4], counts[4:]
    present, doubt = counts[:4].sum(), CONVINCING * noise
    findings = {
        "dates": nearly_all(dates, present, noise),
        "numbers": nearly_all(numbers, present, noise),
        "email addresses": emails > max(doubt, present / 2),
        "near-unique text": distinct > max(1 + doubt, NEAR_UNIQUE * present - doubt),
        "a handful": nearly_all(in_handful, present, noise)
        and distinct < present / FEWEST_TO_NAME + doubt,
    }
    return {finding for finding, holds in findings.items() if holds}
