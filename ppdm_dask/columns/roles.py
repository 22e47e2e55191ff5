"""What happens to each column, as far as its name and the options decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import pyarrow as pa

from ppdm_dask.columns import names
from ppdm_dask.columns.kinds import Category, Kind
from ppdm_dask.errors import InputError, unknown

MAX_WIDTH = 2_000
IDENTIFIER = "named like an identifier"
NOTHING_TO_NAME = "no value is common enough to name"  # Keys store these words.


@dataclass(frozen=True)
class Roles:
    private: tuple[str, ...]
    keep: tuple[str, ...]
    pseudonym: str | None
    label: str | None
    left_out: dict[str, str]  # Each column with the reason.
    chosen: frozenset[str]  # The private columns that the user named, which are never left out.
    untyped: frozenset[str] = frozenset()  # Columns that are text for want of a declared type.

    @classmethod
    def assign(
        cls,
        schema: pa.Schema,
        *,
        private: Sequence[str] | None,
        keep: Sequence[str],
        drop: Sequence[str],
        pseudonym: str | None,
        label: str | None,
        person: Sequence[str],
        pinned: Sequence[str],
    ) -> Roles:
        """`pinned` are the names that --column and --summarise were given."""
        given = {"private": private or [], "keep": keep, "drop": drop}
        given |= {"pseudonym": _maybe(pseudonym), "label": _maybe(label)}
        for name in (name for columns in given.values() for name in columns):
            if name not in schema.names:
                raise unknown("column", name, schema.names)
        for first, second in combinations(given, 2):
            both = set(given[first]) & set(given[second])
            if both and {first, second} not in ({"keep", "label"}, {"drop", "label"}):
                raise InputError(f"{min(both)!r} is in --{first} and --{second}. Give it one role.")

        chosen, left_out = frozenset([*given["private"], *pinned]), {}
        for name in schema.names:
            if name in keep or name == pseudonym or name in given["private"]:
                continue
            if name in drop:
                left_out[name] = "dropped"
            elif name == label:
                left_out[name] = "label, used only for scoring"
            elif name in person:
                left_out[name] = "tells people apart"
            elif _identifies(schema.field(name)) and name not in chosen:
                left_out[name] = IDENTIFIER
            elif private is not None:
                left_out[name] = "not among the private columns"
        taken = {*left_out, *keep, pseudonym}
        roles = cls(
            tuple(private or (name for name in schema.names if name not in taken)),
            tuple(keep),
            pseudonym,
            label,
            left_out,
            chosen,
        )
        check_width(len(roles.private))
        return roles

    def leaving_out(self, reasons: Mapping[str, str]) -> Roles:
        private = tuple(name for name in self.private if name not in reasons)
        return replace(self, private=private, left_out={**self.left_out, **reasons})

    def nothing_to_cluster(self) -> InputError:
        reasons = "; ".join(f"{name!r}: {why}" for name, why in [*self.left_out.items()][-5:])
        detail = f" ({reasons})" if reasons else ""
        if self.private:
            return InputError(f"There is nothing to cluster: no private column varies{detail}.")
        return InputError(f"No column is left to transform{detail}. Name some with --private.")

    def role_of(self, name: str) -> str:
        if name in self.left_out:
            return "left out"
        return "pseudonym" if name == self.pseudonym else "keep" if name in self.keep else "private"

    @property
    def carried(self) -> list[str]:
        """The columns that go with a person's row without being transformed."""
        return list(dict.fromkeys([*self.keep, *_maybe(self.label)]))

    @property
    def with_pseudonym(self) -> list[str]:
        """The same, for real rows, whose pseudonym is made from their own id."""
        return [*self.carried, *_maybe(self.pseudonym)]


def unnamed(kinds: Sequence[Kind]) -> dict[str, str]:
    """The fitted categories that would be nothing but their pool, each with that reason."""
    return {k.name: NOTHING_TO_NAME for k in kinds if isinstance(k, Category) and not k.named}


def check_width(width: int) -> None:
    if width > MAX_WIDTH:
        raise InputError(
            f"The private columns make {width:,} numbers a row; the limit is {MAX_WIDTH:,}. "
            "Choose fewer with --private or --drop, or use --categories ordinal."
        )


def _identifies(field: pa.Field) -> bool:
    """Other ids, such as `education_id`, are categories if they turn out to have few values."""
    bare_id = names.words(field.name) in ("id", "uuid", "guid", "uid")
    tests = names.is_person_id, names.is_event_id, names.is_row_number, names.is_personal
    return bare_id or names.is_plain_person(field) or any(test(field.name) for test in tests)


def _maybe(name: str | None) -> list[str]:
    return [] if name is None else [name]
