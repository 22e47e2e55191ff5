"""The choices that `--column` pins."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from pydantic import ValidationError

from ppdm_dask.columns.kinds import KINDS, Kind
from ppdm_dask.errors import InputError, unknown
from ppdm_dask.settings import complaint, read_spec

Spec = str | Mapping[str, Any]

_OPTION = re.compile(r"(.*?)=\s*([A-Za-z]+\s*(?::.*)?)", re.DOTALL)


def by_name(options: Sequence[str], option: str, example: str) -> dict[str, str]:
    """From texts like `income=log:weight=2` to a table like a job file's."""
    table = {}
    for text in options:
        found = _OPTION.fullmatch(text) or re.fullmatch(r"(.+)=([\w/ ]+)", text)
        if not found:
            raise InputError(f"{option} {text!r} should be like {example}.")
        if found[1].strip() in table:
            raise InputError(f"{option} is given twice for {found[1].strip()!r}.")
        table[found[1].strip()] = found[2]
    return table


def look_up(table: Mapping[str, Any], name: str) -> Any:
    """The entry for this very name, or else that of the last pattern that matches it."""
    patterns = (table[pattern] for pattern in reversed(list(table)) if fnmatchcase(name, pattern))
    return table[name] if name in table else next(patterns, None)


def check_all_match(table: Mapping[str, Any], names: Sequence[str], what: str) -> None:
    for pattern in table:
        if pattern not in names and not any(fnmatchcase(name, pattern) for name in names):
            raise unknown(what, pattern, names)


@dataclass(frozen=True)
class Pins:
    """A kind for each name or pattern."""

    kinds: dict[str, Kind]

    @classmethod
    def parse(cls, specs: Mapping[str, Spec]) -> "Pins":
        return cls({name: _kind(name, spec) for name, spec in specs.items()})

    def of(self, name: str) -> Kind | None:
        kind = look_up(self.kinds, name)
        return kind and kind.but(name=name)


def _kind(name: str, spec: Spec) -> Kind:
    word, parameters = read_spec("kind", spec)
    if word not in KINDS:
        raise unknown("kind of column", word, KINDS)
    for parameter in parameters:
        if parameter not in KINDS[word].parameters:
            raise unknown(f"{word} parameter", parameter, KINDS[word].parameters)
    try:
        return KINDS[word](name=name, kind=word, pinned=True, **parameters)
    except ValidationError as error:
        parameter = str(error.errors()[0]["loc"][0])
        raise InputError(f"Column {name!r}: {parameter}: {complaint(error)}.") from None
