"""What a report says of each column, and of how to repeat the run."""

import sys
from importlib.metadata import version
from typing import Any

import pyarrow as pa

from ppdm_dask import __version__
from ppdm_dask.columns.encoding import Category, Encoding
from ppdm_dask.columns.roles import NEAR_UNIQUE_TEXT
from ppdm_dask.commands.drift import drift
from ppdm_dask.commands.survey import Survey
from ppdm_dask.job import Job
from ppdm_dask.report.model import Column


def describe_columns(survey: Survey, encoding: Encoding, refitted: bool = True) -> list[Column]:
    roles, profile = survey.roles, survey.tamed(encoding.fences)
    moved = {} if refitted else drift(survey, encoding)
    encoded = dict(zip(encoding.sources, encoding.columns, strict=True))
    columns = []
    for field in survey.lake.schema:
        name, role = field.name, roles.role_of(field.name)
        note = roles.left_out.get(name) or {"keep": "as it is", "pseudonym": "keyed hash"}.get(role)
        pooled = 0
        if isinstance(category := encoded.get(name), Category):
            named = sum(profile.rows_with(name, category.values))
            pooled = profile.rows - profile.missing[name] - named
            note = f"{encoding.categories}: {len(category.values)} named, {pooled:,} rows pooled"
        if (pooled or note == NEAR_UNIQUE_TEXT) and _reads_as_numbers(survey.sample, name):
            note = f"{note}; numbers stored as text, so cast it if they are amounts"
        columns.append(
            Column(
                name,
                str(field.type),
                role,
                note or ("z-scored" if encoding.standardize else "in its own units"),
                missing=profile.missing.get(name),
                clipped=profile.clipped.get(name, 0),
                pooled=pooled,
                drift=moved.get(name),
            )
        )
    return columns


def _reads_as_numbers(sample: pa.Table, name: str) -> bool:
    try:
        return name in sample.column_names and len(sample[name].cast(pa.float64())) > 0
    except pa.ArrowInvalid:
        return False


def describe_settings(job: Job) -> dict[str, Any]:
    return job.model_dump(mode="json")


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("dask", "numpy", "pyarrow")}
    return {"ppdm_dask": __version__, "python": sys.version.split()[0], **libraries}
