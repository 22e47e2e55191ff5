"""What a table holds, and what a release would do with each column."""

from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from ppdm_dask.columns.profile import Profiler
from ppdm_dask.commands.opening import Located, dataset, settle
from ppdm_dask.commands.pinning import job_file
from ppdm_dask.engine import connect
from ppdm_dask.engine.progress import working
from ppdm_dask.errors import ColumnError, InputError, reporting_store_failures
from ppdm_dask.job import Job
from ppdm_dask.keys.secret import Secret
from ppdm_dask.location import Location, PathLike
from ppdm_dask.mechanisms import Batch, Choices, mechanism_for
from ppdm_dask.methods.chain import Chain
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.people.identify import NO_PERSON, Doubt
from ppdm_dask.planning.doubts import check_ids, fragile
from ppdm_dask.privacy.curator import Curator
from ppdm_dask.report.model import Inspection
from ppdm_dask.sources import SourceLike

if TYPE_CHECKING:
    from distributed import Client


@reporting_store_failures()
def inspect(
    source: SourceLike,
    job: Job | None = None,
    *,
    write_job: PathLike | None = None,
    client: "Client | None" = None,
) -> Inspection:
    """Who the people are, and each column's type, missing values, role and kind.

    Args:
        source: A path or URL, or a pandas or Dask dataframe.
        job: The settings of the release that is planned.
        write_job: A new job file to write, with what was chosen from the values as comments.
        client: A Dask cluster's client, which is left open.

    Example:
        >>> [(column.name, column.kind) for column in inspect("people/").columns]
        [('customer_id', None), ('age', 'number'), ('income', 'log')]
    """
    job, secret, doubt = job or Job(), Secret.from_seed(0), None
    inputs = Located.locate(source, job)
    file = None if write_job is None else Location.parse(write_job)
    if file and (file.exists() or any(each.overlaps(file) for each in inputs.sources)):
        raise InputError(f"{file} exists, or is in the source. Give --write-job a new file.")

    with ExitStack() as stack:
        tables = inputs.open(stack.enter_context(connect(job.scheduler, client)), stack)
        job = settle(tables, job, None, promises=False)
        data = dataset(tables, job, secret, None)
        try:
            settle(tables, job, None)
            _check_ids(data, secret)
        except Doubt as error:
            doubt = str(error)
            if data.rivals:
                data = dataset(tables, job.updated(person=NO_PERSON), secret, None)
        choices, refused = _choose(data, Batch(job, secret, secret.derive("run"), stack))
        missing = _count_missing(data, choices, job)

    people, columns = choices.description.people, []
    for column in choices.description.columns:
        role = "refused" if column.name in refused else column.role
        columns.append(replace(column, role=role, missing=missing.get(column.name, column.missing)))
    rows_each = data.census.rows_per_person
    inspection = Inspection(
        data.census.rows, data.source.files, columns, people.person, rows_each, people, doubt
    )
    if file:
        file.write_private(job_file(job, choices.plan, inspection).encode(), replace=False)
    return inspection


def _check_ids(data: Dataset, secret: Secret) -> None:
    """It takes a pass over the ids alone, if there is anything to doubt."""
    if data.rivals or fragile(data.request):
        ids = replace(data, roles=replace(data.roles, private=(), keep=(), label=None))
        check_ids(Curator.exact(ids, secret, Profiler())[0], data.request)


@working("Choosing")
def _choose(data: Dataset, batch: Batch) -> tuple[Choices, set[str]]:
    """A column that would stop a release is set aside, so that all such are shown at once."""
    chain, refused = Chain.parse(batch.job.method), set[str]()
    while True:
        try:
            return mechanism_for(chain).choose(chain, data, batch), refused
        except ColumnError as error:
            message, name = error.args
            if name not in data.roles.private:
                raise
            refused.add(name)
            data = data.leaving_out(name, message.removeprefix(f"Column {name!r} "))


def _count_missing(data: Dataset, choices: Choices, job: Job) -> dict[str, int]:
    """Of the columns that choosing didn't read. A dropped one may not be readable at all."""
    unread = [
        c.name for c in choices.description.columns if c.missing is None and c.name not in job.drop
    ]
    missing: dict[str, int] = {}
    for number, table in enumerate(data.tables):
        if names := data.among(number, unread):
            missing |= table.reduce("Counting missing values", names, Profiler()).missing
    return missing
