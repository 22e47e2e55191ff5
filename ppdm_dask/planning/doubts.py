"""Reasons to stop that lie in the ids' values. Each is decided by the answers of a wall."""

from collections.abc import Sequence

import pyarrow as pa

from ppdm_dask.arrow import value_type
from ppdm_dask.columns.kinds import Number
from ppdm_dask.people.identify import Doubt, option
from ppdm_dask.people.plan import ID, VARIES, Request
from ppdm_dask.privacy.curator import Curator
from ppdm_dask.privacy.wall import Cells, Wall

SHARE = 0.01  # Of the budget, for each question.
CONVINCING = 5  # Deviations of the noise, so that chance hardly ever stops a sound table.
MOST_ROUNDED, MOST_AT_ODDS = 0.01, 0.06  # Of the people.
PLACEHOLDERS = 3  # The commonest values, such as "none", may be shared by anyone.
ROUNDED_TEXT, ROUNDED_FLOAT = r"\d([.,]\d{1,9})?[eE]\+\d+", r"\d{6}0{6,}"


def check_ids(curator: Curator, request: Request) -> None:
    wall, rate = curator.everyone(), curator.rate
    if columns := fragile(request):
        _check_not_rounded(wall, columns)
    if request.rivals:
        _check_agreement(wall, ",".join(request.person), request.rivals, rate)


def fragile(request: Request) -> list[str]:
    """The person's columns that aren't integers, and so may hold rounded ids."""
    types = {name: value_type(request.schema.field(name).type) for name in request.person}
    return [name for name, kind in types.items() if not pa.types.is_integer(kind)]


def _check_not_rounded(wall: Wall, columns: Sequence[str]) -> None:
    asked = []
    for name in columns:
        is_float = pa.types.is_floating(wall.schema.field(name).type)
        rounded = wall.matches(name, f"^({ROUNDED_FLOAT if is_float else ROUNDED_TEXT})$")
        asked.append(Cells(~rounded, 1))
    counts, noise = wall.counts("rounded ids", asked, SHARE * wall.remaining)
    for name, [count] in zip(columns, counts, strict=True):
        if count > max(MOST_ROUNDED * wall.people, CONVINCING * noise, 1):
            raise Doubt(
                f"The ids in {name!r} have been rounded, as a spreadsheet such as Excel rounds "
                "long numbers to the form 1.23457E+15, so different people share one. Export the "
                "table again with that column as text, or name another with --person."
            )


def _check_agreement(wall: Wall, person: str, rivals: Sequence[str], rate: float) -> None:
    """A rival disagrees if many people have several of its values, or share one."""
    share = SHARE * wall.remaining
    asked = [Cells(wall.numbers(Number(name=VARIES + ID + name)) - 1, 1) for name in rivals]
    several, noise = wall.counts("people with several ids", asked, share)
    ids = [ID + name for name in rivals]
    known = [~wall.is_blank(name) for name in ids]
    shared, wobble = wall.variety("people who share an id", ids, known, PLACEHOLDERS, share)
    most = MOST_AT_ODDS * wall.people
    for name, [split], (repeats, placeholders) in zip(rivals, several, shared, strict=True):
        # Two who share a value are both in the sample only by chance.
        is_shared = repeats - placeholders > max(most * rate, CONVINCING * wobble * 2**0.5, 1)
        if is_shared or split > max(most, CONVINCING * noise, 1):
            wide, narrow = (name, person) if is_shared else (person, name)
            raise Doubt(
                f"Who is a person here? {person!r} and {name!r} are both named like one, but they "
                f"disagree: one value of {wide!r} often goes with several of {narrow!r}. Add "
                f"{option(wide)}, which protects more rows together, or {option(narrow)}."
            )
