"""The one schema that fits all of a lake's files."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from ppdm_dask.arrow import value_type, wider
from ppdm_dask.errors import InputError
from ppdm_dask.location import Location
from ppdm_dask.sources.parquet.footers import Footer

MAX_COLUMNS = 5_000


@dataclass(frozen=True)
class Unified:
    schema: pa.Schema
    conflicts: dict[str, str]  # Columns that can't be read, and why. It matters if they are used.
    blank: set[str]  # Columns that no file has a value for, so their type is only a guess.

    @classmethod
    def of(cls, footers: Sequence[Footer]) -> "Unified":
        """Every column of every file, each in the narrowest type that holds all its versions."""
        layouts: dict[tuple[int, frozenset[str]], Footer] = {}
        for footer in footers:
            layouts.setdefault((id(footer.types), footer.blank), footer)
        guessed: dict[str, pa.DataType] = {}
        versions: dict[str, dict[pa.DataType, Location]] = {}
        for footer in sorted(layouts.values(), key=lambda footer: not any(footer.row_groups)):
            for name, kind in footer.types.items():
                guessed.setdefault(name, kind)
                if name not in footer.blank and not pa.types.is_null(kind):
                    versions.setdefault(name, {}).setdefault(kind, footer.file.location)
        if len(guessed) > MAX_COLUMNS:
            raise InputError(
                f"The source has {len(guessed):,} columns; the limit is {MAX_COLUMNS:,}."
            )
        conflicts = _misspellings(versions, list(layouts.values()))
        fields = []
        for name, guess in guessed.items():
            try:
                fields.append(
                    (name, _widest(name, versions[name]) if name in versions else value_type(guess))
                )
            except InputError as error:
                conflicts[name] = str(error)
                fields.append((name, pa.null()))
        return cls(pa.schema(fields), conflicts, guessed.keys() - versions.keys())


def _misspellings(
    versions: dict[str, dict[pa.DataType, Location]], layouts: list[Footer]
) -> dict[str, str]:
    conflicts: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for name in versions:
        other = spellings.setdefault(name.strip().casefold(), name)
        if not any(name in footer.types and other in footer.types for footer in layouts):
            here, there = (next(iter(versions[each].values())) for each in (name, other))
            problem = f"{there} has {other!r} where {here} has {name!r}. Use one spelling."
            conflicts |= {name: problem, other: problem}
    return conflicts


def _widest(name: str, versions: dict[pa.DataType, Location]) -> pa.DataType:
    first, *others = versions
    widest = value_type(first)
    for kind in others:
        if (widest := wider(widest, value_type(kind))) is None:
            raise InputError(
                f"Column {name!r} is {first} in {versions[first]} but {kind} in {versions[kind]}. "
                "Rewrite one of them, or --drop the column."
            )
    coded = all(map(pa.types.is_dictionary, versions))
    return pa.dictionary(pa.int32(), widest) if coded else widest
