"""From a user's paths and settings to a `Dataset`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from pydantic import ValidationError

from ppdm_dask.columns.pins import Pins, check_all_match
from ppdm_dask.columns.roles import Roles
from ppdm_dask.engine import Runner
from ppdm_dask.errors import InputError, unknown
from ppdm_dask.job import Job
from ppdm_dask.keys import checked
from ppdm_dask.keys.key import Key
from ppdm_dask.keys.secret import Secret
from ppdm_dask.location import Location
from ppdm_dask.mechanisms.recipe import Recipe, lacking
from ppdm_dask.people.dataset import Dataset, join, schema_of
from ppdm_dask.people.identify import plainly_named, who_is_a_person
from ppdm_dask.people.person import Census, Person
from ppdm_dask.people.summaries import parse_summaries, splitting
from ppdm_dask.people.views import abridged, with_ids
from ppdm_dask.sources import Source, SourceLike, Table, locate


def read_key(file: Location) -> tuple[Secret, Recipe]:
    key = Key.read(file)
    try:
        return key.secret, Recipe(**key.recipe)
    except ValidationError, LookupError:
        raise checked.damaged(file, "key") from None


@dataclass(frozen=True, repr=False)
class Located:
    """SOURCE and the joined tables, found but not yet read."""

    sources: Sequence[Source]

    @classmethod
    def locate(cls, source: SourceLike, job: Job) -> Located:
        return cls([locate(source, job.where), *map(locate, job.join)])

    def open(self, runner: Runner, stack: ExitStack) -> list[Table]:
        return [stack.enter_context(source.open(runner)) for source in self.sources]


def settle(tables: Sequence[Table], job: Job, recipe: Recipe | None, promises: bool = True) -> Job:
    """The job with its columns' names as the tables have them, and completed from the key.

    A run that `promises` privacy must know for whom.
    """
    job = job.naming([name for table in tables for name in table.schema.names])
    if promises and job.max_risk < 1 and job.person is None:
        plain = plainly_named(tables[0], recipe.pseudonym if recipe else job.pseudonym, job.drop)
        if recipe:
            recipe.check_person(tables[0], plain)
        elif not plain:
            raise who_is_a_person(tables[0], job.pseudonym)
    return recipe.complete(job) if recipe else job


def dataset(tables: Sequence[Table], job: Job, secret: Secret, recipe: Recipe | None) -> Dataset:
    """Counts the people, in a pass over their ids, and gives each column its role."""
    source, pins = tables[0], Pins.parse(job.columns)
    summaries = None if job.summarise is None else parse_summaries(job.summarise)
    columns, rivals = _person(source, job, recipe)
    for name in columns:
        if name not in source.schema.names:
            raise (
                lacking(name)
                if recipe and recipe.person
                else unknown("column", name, source.schema.names)
            )
    source, *others = (with_ids(table, columns, tables) for table in tables)
    person = Person(columns, secret.derive("people"))
    census = Census.take(source, person)
    if not census.rows:
        raise InputError(f"{source.name} has no rows{' that pass --where' * bool(job.where)}.")
    tables, owners = join(source, others, person.columns, recipe.plan if recipe else None)
    schema = schema_of(tables, owners)
    dropped = [name for name in job.drop if name not in schema.names]  # Summaries may have these.
    if recipe:
        for name in set(dropped) - recipe.left_out.keys():
            raise unknown("column", name, schema.names)
        needed = [*(job.private or ()), *job.keep, *filter(None, [job.pseudonym])]
        recipe.check_columns(tables, schema, needed)
    elif summaries:
        check_all_match(summaries | dict.fromkeys(splitting(summaries)), schema.names, "column")
    roles = Roles.assign(
        schema,
        private=job.private,
        keep=job.keep,
        drop=[name for name in job.drop if name not in dropped],
        pseudonym=job.pseudonym,
        label=job.label,
        person=person.columns,
        pinned=[*pins.kinds, *(summaries or ()), *splitting(summaries)],
    )
    if recipe:
        new = "new since the key was made"
        ours = {name: why for name, why in roles.left_out.items() if name in [*job.drop, job.label]}
        roles = replace(
            roles, left_out={n: ours.get(n) or recipe.left_out.get(n, new) for n in roles.left_out}
        )
    else:
        for name in (summaries or {}).keys() & {*roles.left_out, *roles.keep, roles.pseudonym}:
            raise InputError(f"--summarise names {name!r}, which is not a private column.")
    if not recipe or recipe.abridges:
        tables = [abridged(table, set(roles.private) - {*person.columns}) for table in tables]
    data = Dataset(
        tables, owners, roles, person, census, pins, summaries, job.as_of, rivals, dropped
    )
    return data.with_tables(tables)


def _person(source: Table, job: Job, recipe: Recipe | None) -> tuple[tuple[str, ...], list[str]]:
    """The person's columns, and the others that were as plainly named."""
    if job.person_columns is not None:
        return job.person_columns, []
    plain = plainly_named(source, job.pseudonym, job.drop)
    if recipe:  # It found no person, so what it releases is none. In format 1, its pseudonym is.
        plain = [name for name in plain if name not in [*recipe.plan.private, *recipe.keep]]
        plain = plain or list(filter(None, [recipe.pseudonym]))
    return tuple(plain[:1]), plain[1:]
