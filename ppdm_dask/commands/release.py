"""The main job."""

import threading
from dataclasses import replace
from typing import TYPE_CHECKING

from ppdm_dask.columns.roles import Roles
from ppdm_dask.commands.describe import describe_columns, describe_settings, versions
from ppdm_dask.commands.drift import check_drift
from ppdm_dask.commands.fitting import fit
from ppdm_dask.commands.gate import refusal
from ppdm_dask.commands.original import Original
from ppdm_dask.commands.owner import OwnerFiles, save
from ppdm_dask.commands.recipe import Recipe
from ppdm_dask.commands.survey import Survey, assign_roles
from ppdm_dask.commands.sweep import Outcome
from ppdm_dask.commands.trial import Trial
from ppdm_dask.commands.writing import released_columns, write_release
from ppdm_dask.engine import connect
from ppdm_dask.errors import InputError, RiskTooHigh
from ppdm_dask.job import Job
from ppdm_dask.key import Key
from ppdm_dask.keys.secret import Secret
from ppdm_dask.linalg.qr import RFactor
from ppdm_dask.location import Location, PathLike
from ppdm_dask.methods.chain import Chain
from ppdm_dask.publish import staging_for
from ppdm_dask.report.model import Report
from ppdm_dask.sources import locate
from ppdm_dask.sources.parquet.lake import Lake

if TYPE_CHECKING:
    from distributed import Client


def release(
    source: PathLike,
    dest: PathLike,
    job: Job | None = None,
    *,
    client: "Client | None" = None,
    stop: threading.Event | None = None,
) -> Report:
    """Fit the method, attack it, and publish the release at `dest` if it withstands that.

    Raises RiskTooHigh if it doesn't, InputError for bad input, and RunError if the run fails.
    `client` is left open. Setting `stop`, from any thread, cancels the run.
    """
    job, listing, target = job or Job(), locate(source), Location.parse(dest)
    files = OwnerFiles.of(job, target, listing)
    staging = staging_for(target, "release", job.overwrite, listing)
    key = Key.read(files.key) if files.key and files.key.exists() else None
    job = key.complete(job) if key else job
    if job.pseudonym and not files.key:
        raise InputError("--pseudonym needs --key FILE, or nobody could link the labels back.")

    with connect(job.scheduler, client, stop) as runner, listing.open(runner) as found:
        lake = found.untyped(key.encoding.sources if key else [])
        roles = _roles(lake, job, key)
        with staging.open(runner) as folder:
            survey, recipe = _reuse(lake, roles, job, key) if key else _fit(lake, roles, job)
            columns = released_columns(survey, recipe)
            original = Original(survey, job, recipe.encoding)
            trial = Trial.run(recipe, original, original, len(recipe.encoding.names))
            written = write_release(survey, trial.sweep, folder) if trial.is_safe else None
            outcome, parts = written or (None, {})
            report = _report(trial, outcome, target, refitted=key is None)
            pages = files.render(report)
            lake.check_unchanged()
            if report.published:
                staging.seal(columns, parts)
                runner.check_not_cancelled()
                if files.key and not key:
                    _key(survey, recipe, job).write(files.key)
                staging.publish()

    save(pages, "The release was published" if report.published else "Nothing was published")
    if not report.published:
        raise RiskTooHigh(str(report.refusal), report)
    return report


def _roles(lake: Lake, job: Job, key: Key | None) -> Roles:
    if key:
        key.check_columns(lake.schema)
    roles = assign_roles(lake.schema, job)
    roles.check(lake.schema)
    if key:
        new = "new since the key was made"
        reasons = {name: key.left_out.get(name, new) for name in roles.left_out}
        return replace(roles, left_out=reasons)
    return roles


def _fit(lake: Lake, roles: Roles, job: Job) -> tuple[Survey, Recipe]:
    chain = Chain.parse(job.method)
    survey = Survey.take(lake, roles, job.sample, Secret(), chain.steps[0].needs is RFactor)
    [recipe] = fit(survey, job, [chain])
    if isinstance(recipe, InputError):
        raise recipe
    return survey, recipe


def _reuse(lake: Lake, roles: Roles, job: Job, key: Key) -> tuple[Survey, Recipe]:
    survey = Survey.take(lake, roles, job.sample, key.secret)
    check_drift(survey, key.encoding)
    return survey, Recipe(key.encoding, key.chain, roles.keep)


def _key(survey: Survey, recipe: Recipe, job: Job) -> Key:
    return Key(
        survey.secret,
        recipe.encoding,
        recipe.chain,
        keep=job.keep,
        pseudonym=job.pseudonym,
        person=job.person,
        left_out=survey.roles.left_out,
    )


def _report(trial: Trial, outcome: Outcome | None, dest: Location, refitted: bool) -> Report:
    survey, job, recipe = trial.original.survey, trial.original.job, trial.sweep.recipe
    # Cells are counted again on the rows that were written, and that count has the last word.
    assessment = trial.assess(outcome)
    published = outcome is not None and assessment.risk.is_acceptable
    why_not = (
        None if published else refusal(trial.original, recipe.chain, assessment.risk, refitted)
    )
    is_stored = job.key and (published or not refitted)
    return Report(
        **vars(assessment),
        published=published,
        refusal=why_not,
        rows=survey.lake.rows,
        source=str(survey.lake.listing.source),
        destination=str(dest),
        columns=describe_columns(survey, recipe.encoding, refitted),
        key_fingerprint=survey.secret.tag("key") if is_stored else None,
        settings=describe_settings(job),
        versions=versions(),
    )
