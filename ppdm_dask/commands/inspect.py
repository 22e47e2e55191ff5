"""What a lake holds, and what a release would do with each column."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ppdm_dask.columns.kinds import kind_of
from ppdm_dask.commands.survey import assign_roles
from ppdm_dask.engine import connect
from ppdm_dask.job import Job
from ppdm_dask.location import PathLike
from ppdm_dask.report.model import Column, Inspection
from ppdm_dask.sources import locate

if TYPE_CHECKING:
    from distributed import Client


def inspect(
    source: PathLike, job: Job | None = None, *, client: "Client | None" = None
) -> Inspection:
    """Each column's type, its missing values, and the role that `job` would give it."""
    job, listing = job or Job(), locate(source)
    with connect(job.scheduler, client) as runner, listing.open(runner) as lake:
        roles = assign_roles(lake.schema, job)
        kinds = {field.name: kind_of(field.type) for field in lake.schema}
        usable = [name for name in roles.private if kinds[name] != "other"]
        profiler = replace(
            roles.profiler(), described=usable, copied=(), others=lake.schema.names, strict=False
        )
        profile = lake.reduce("Profiling", profiler.columns, profiler)
    roles = roles.settle(profile)

    def describe(name: str) -> tuple[str, str]:
        role = roles.role_of(name)
        if role != "private":
            return role, roles.left_out.get(name, "")
        if kinds[name] == "other":
            return "refused", "neither a number nor text: --drop or --keep it"
        if kinds[name] == "category":
            return role, f"category, {profile.distinct[name].count:,} values"
        if profile.is_unbounded(name):
            return "refused", "has infinite values: make them null, or --drop it"
        return role, "number"

    columns = [
        Column(field.name, str(field.type), *describe(field.name), profile.missing[field.name])
        for field in lake.schema
    ]
    person = roles.person
    rows_per_person = profile.rows_per_value(person) if person else 1.0
    return Inspection(lake.rows, lake.files, columns, person, rows_per_person)
