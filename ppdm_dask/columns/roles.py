"""What happens to each column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import pyarrow as pa

from ppdm_dask.columns.encoding import check_width
from ppdm_dask.columns.kinds import kind_of
from ppdm_dask.columns.profile import Profile, Profiler
from ppdm_dask.errors import InputError, unknown

NEAR_UNIQUE = 0.9
NEAR_UNIQUE_TEXT = "near-unique text"
NO_PERSON = "none"

_HOLDER = "account|client|customer|cust|employee|member|patient|person|student|user"
_ID_WORDS = re.compile(
    rf"\b(({_HOLDER})?id|uid|uuid|guid|ssn|iban|identifier"
    rf"|({_HOLDER}|card|passport|phone) (number|no|key))\b"
)
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0")


def named_like_an_id(name: str) -> bool:
    """`id`, `customerID` and `user_id_2` are; `paid` and `grid` are not."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", name)
    return _ID_WORDS.search(" ".join(words).lower()) is not None


@dataclass(frozen=True)
class Roles:
    private: tuple[str, ...]
    keep: tuple[str, ...]
    pseudonym: str | None
    label: str | None
    people: tuple[str, ...]  # The columns that may tell people apart; one at most, once settled.
    left_out: dict[str, str]  # Each column with the reason.
    chosen: bool  # Whether the private columns were named, and not just left over.

    @classmethod
    def assign(
        cls,
        schema: pa.Schema,
        *,
        private: Sequence[str] | None,
        keep: Sequence[str],
        drop: Sequence[str],
        pseudonym: str | None,
        person: str | None,
        label: str | None,
    ) -> "Roles":
        """The roles as far as names and types decide them."""
        given = {"private": private or [], "keep": keep, "drop": drop}
        given |= {"pseudonym": _maybe(pseudonym), "label": _maybe(label)}
        people = _maybe(person or pseudonym) if person != NO_PERSON else []
        for name in [*(name for names in given.values() for name in names), *people]:
            if name not in schema.names:
                raise unknown("column", name, schema.names)
        for first, second in combinations(given, 2):
            both = set(given[first]) & set(given[second])
            if both and {first, second} not in ({"keep", "label"}, {"drop", "label"}):
                raise InputError(f"{min(both)!r} is in --{first} and --{second}. Give it one role.")

        left_out = {}
        for name in schema.names:
            if name in keep or name == pseudonym or name in given["private"]:
                continue
            if name in drop:
                left_out[name] = "dropped"
            elif name == label:
                left_out[name] = "label, used only for scoring"
            elif name in people:
                left_out[name] = "tells people apart"
            elif named_like_an_id(name) or _UNNAMED_INDEX.fullmatch(name):
                left_out[name] = "named like an identifier"
            elif private is not None:
                left_out[name] = "not among the private columns"
        taken = {*left_out, *keep, pseudonym}
        return cls(
            private=tuple(private or (name for name in schema.names if name not in taken)),
            keep=tuple(keep),
            pseudonym=pseudonym,
            label=label,
            people=tuple(people if person or pseudonym else filter(named_like_an_id, schema.names)),
            left_out=left_out,
            chosen=private is not None,
        )

    def check(self, schema: pa.Schema) -> None:
        """Refuse roles that no release can be made from."""
        if not self.private:
            reasons = "; ".join(f"{name!r}: {why}" for name, why in [*self.left_out.items()][:5])
            detail = f" ({reasons})" if reasons else ""
            raise InputError(f"No column is left to transform{detail}. Name some with --private.")
        check_width(len(self.private))
        for name in self.private:
            if kind_of(schema.field(name).type) == "other":
                raise InputError(
                    f"Column {name!r} is {schema.field(name).type}, which is neither a number nor "
                    "text. Leave it out with --drop, or release it as it is with --keep."
                )

    def profiler(self) -> Profiler:
        return Profiler(self.private, self.people, [*self.passed_on, *_maybe(self.label)])

    def settle(self, profile: Profile) -> "Roles":
        """The roles once the values are known."""
        identifiers = {
            name: NEAR_UNIQUE_TEXT
            for name in ([] if self.chosen else profile.commonest)
            if profile.distinct[name].count > 1 and profile.rows_per_value(name) < 1 / NEAR_UNIQUE
        }
        people = sorted(self.people, key=lambda name: -profile.distinct[name].count)
        return replace(
            self,
            private=tuple(name for name in self.private if name not in identifiers),
            people=tuple(people[:1]),
            left_out=self.left_out | identifiers,
        )

    def role_of(self, name: str) -> str:
        if name in self.left_out:
            return "left out"
        return "pseudonym" if name == self.pseudonym else "keep" if name in self.keep else "private"

    @property
    def person(self) -> str | None:
        """The column that tells people apart, once the roles are settled."""
        return next(iter(self.people), None)

    @property
    def passed_on(self) -> list[str]:
        """The columns that the release carries beside the transformed ones."""
        return [*_maybe(self.pseudonym), *self.keep]


def _maybe(name: str | None) -> list[str]:
    return [] if name is None else [name]
