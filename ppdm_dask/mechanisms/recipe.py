"""Everything that a key holds beside its secret: how its first batch was made."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from ppdm_dask.columns.kinds import Category, Kind, StoredKind
from ppdm_dask.columns.pins import Pins, check_all_match
from ppdm_dask.columns.roles import NOTHING_TO_NAME, Roles
from ppdm_dask.encoding import Encoding
from ppdm_dask.errors import InputError
from ppdm_dask.job import Job
from ppdm_dask.keys.pseudonyms import Pseudonyms
from ppdm_dask.keys.secret import Secret
from ppdm_dask.methods.chain import Chain
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.people.identify import NO_PERSON, Doubt, option
from ppdm_dask.people.plan import Plan
from ppdm_dask.people.summaries import AUTO, asked_of, parse_summaries
from ppdm_dask.planning.planner import Prepared
from ppdm_dask.sources import Table


class Recipe(BaseModel, frozen=True, extra="forbid", defer_build=True):
    keep: list[str]
    pseudonym: str | None
    person: list[str] | None  # None in an older key that was given no column, and found none.
    left_out: dict[str, str]
    plan: Plan
    encoding: Encoding
    method: list[dict[str, Any]]
    fitted: list[dict[str, Any]]
    # Under `synthesize`: how the drawn columns are read, and whether they are released encoded.
    # If not, `encoding` is the one that `cluster` would choose for the first batch.
    kinds: list[StoredKind] = []
    encodes: bool = True
    order: list[str] = []  # Of the source's columns in the first batch.
    decimal_places: bool = False  # See `Pseudonyms`.
    folds_ids: bool = False  # The same.
    abridges: bool = False  # Older keys name long text in full. See `Abridged`.
    person_settled: bool = False  # Older keys may hold a guess from the values.

    @classmethod
    def of(cls, data: Dataset, prepared: Prepared, encoding: Encoding, chain: Chain) -> Recipe:
        return cls(
            keep=list(prepared.roles.keep),
            pseudonym=prepared.roles.pseudonym,
            person=list(data.person.columns),
            left_out=prepared.roles.left_out,
            plan=prepared.plan,
            encoding=encoding,
            method=chain.tables(),
            fitted=[step.state() for step in chain.steps],
            folds_ids=True,
            abridges=True,
            person_settled=True,
        )

    def chain(self) -> Chain:
        """Fitted."""
        chain = Chain.parse(self.method)
        for step, state in zip(chain.steps, self.fitted, strict=True):
            step.restore(state)
        return chain

    @property
    def columns(self) -> list[Kind]:
        """The kinds of the private and the kept columns of the table of people."""
        return self.kinds or [*self.encoding.columns, *(Category(name=name) for name in self.keep)]

    def pseudonyms(self, secret: Secret) -> Pseudonyms:
        return Pseudonyms(secret.derive("pseudonyms"), self.decimal_places, self.folds_ids)

    def prepared(self, roles: Roles) -> Prepared:
        return Prepared(roles, self.plan, self.columns)

    @property
    def readers(self) -> list[Kind]:
        """The kinds of the columns that are read from the tables."""
        as_is = {name for table in self.plan.tables for name in table.as_is}
        summarised = [kind for table in self.plan.tables for kind in table.kinds]
        return [*(kind for kind in self.columns if kind.name in as_is), *summarised]

    def complete(self, job: Job) -> Job:
        """The job with what it leaves unsaid taken from the key, which it must not contradict."""
        person = job.person if self.person is None else tuple(self.person) or (NO_PERSON,)
        ours = {
            "method": self.method,
            "private": self.plan.private,
            "keep": self.keep,
            "pseudonym": self.pseudonym,
            "person": person,
            "categories": self.encoding.categories if self.encodes else None,
            "standardize": self.encoding.standardize,
        }
        for name, theirs in job.given().items():
            if name in ours and theirs is not None and not self._agrees(name, theirs, ours[name]):
                shown = str(self.chain()) if name == "method" else ours[name] or "none"
                raise _contradiction(f"was made with {name} = {shown!r}")
        if self.person is None and self.pseudonym and job.person_columns == ():
            raise _contradiction(f"tells people apart by {self.pseudonym!r}")
        made = [kind.name for table in self.plan.tables for kind in table.made()]
        transformed = [*self.plan.private, *made, self.pseudonym]
        for name in [*job.drop, *filter(None, [job.label])]:
            if name in transformed or (name in self.keep and name in job.drop):
                raise _contradiction(f"releases the column {name!r}")
        self._check_pins(Pins.parse(job.columns))
        if job.summarise is not None:
            self._check_summaries(parse_summaries(job.summarise))
        if job.as_of and not self.plan.has_time:
            raise _contradiction("summarises no events, so --as-of has nothing to count back from")
        return job.updated(**ours)

    def check_person(self, source: Table, plain: Sequence[str]) -> None:
        """Without --person. `plain` are the source's plainly named columns, the likeliest first."""
        if self.person_settled or not self.person or len(self.person) > 1:
            return
        if self.person != plain[:1]:
            [name] = self.person
            if name not in source.schema.names:
                raise lacking(name)
            raise Doubt(
                f"The key takes {name!r} for the person, which may have been a guess. If all of a "
                f"person's rows have the same {name!r}, confirm it by adding {option(name)}. If "
                "not, the key's releases didn't protect whole people: start a new key, and name "
                "the right column with --person."
            )

    def check_columns(
        self, tables: Sequence[Table], schema: pa.Schema, needed: Sequence[str]
    ) -> None:
        blank = {name for table in tables for name in table.blank}  # Any type will do for these.
        for name in needed:
            if name not in schema.names:
                raise lacking(name)
        for kind in (kind for kind in self.readers if kind.name in schema.names):
            found = schema.field(kind.name).type
            if not (kind.accepts(found) or kind.name in blank or found == pa.null()):
                raise InputError(
                    f"Column {kind.name!r} is {found}, but was a {kind.kind} when the key was "
                    "made. Convert the column, or start a new key."
                )

    def _agrees(self, name: str, theirs: Any, ours: Any) -> bool:
        if name == "method":
            asked, encode = Chain.parse(theirs).tables(), {"step": "encode"}
            is_same = [t for t in asked if t != encode] == [t for t in ours if t != encode]
            return is_same and (self.encodes or encode not in asked)
        if name == "private":  # A column that was asked for may have proved to hold nothing.
            return set(ours) <= set(theirs) <= {*ours, *self.left_out} - self._not_asked_for()
        return bool(set(theirs) == set(ours) if name in ("keep", "person") else theirs == ours)

    def _not_asked_for(self) -> set[str]:
        return {name for name, why in self.left_out.items() if why != NOTHING_TO_NAME}

    def _check_pins(self, pins: Pins) -> None:
        kinds = {kind.name: kind for kind in [*self.encoding.columns, *self.readers]}
        check_all_match(pins.kinds, [*kinds, *self.left_out], "private column")
        for kind in self.encoding.columns:
            pinned = pins.of(kind.name) if kind.name not in self.plan.private else None
            if pinned and pinned.kind != kind.kind and kind.name in pins.kinds:
                raise _contradiction(f"reads {kind.name!r} as {kind}")
        for kind in self.readers:
            pinned = pins.of(kind.name)
            if pinned and pinned.kind != "shares" and pinned.settings() != kind.settings():
                raise _contradiction(f"reads {kind.name!r} as {kind}")

    def _check_summaries(self, asked: dict[str, list[str]]) -> None:
        if not self.plan.reshapes:
            raise _contradiction("doesn't summarise")
        for table in self.plan.tables:
            for name in [*table.as_is, *(kind.name for kind in table.kinds)]:
                ours = table.specs(name)
                if asked_of(asked, name) not in ([], [AUTO], ours):
                    raise _contradiction(f"summarises {name!r} by {'/'.join(ours) or 'nothing'}")


def lacking(column: str) -> InputError:
    return InputError(
        f"The source lacks the column {column!r}, which the key was made with. "
        "Add the column, or start a new key."
    )


def _contradiction(fact: str) -> InputError:
    return InputError(f"The settings contradict the key, which {fact}. Match it, or use a new key.")
