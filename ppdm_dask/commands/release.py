"""The main job: open, fit, judge, write, publish."""

import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ppdm_dask.commands.judging import Judge, Judgement, provenance
from ppdm_dask.commands.opening import Located, dataset, settle
from ppdm_dask.commands.owner import Keyring, OwnerFiles, save
from ppdm_dask.engine import connect
from ppdm_dask.engine.progress import working
from ppdm_dask.errors import InputError, RiskTooHigh, RunError, reporting_store_failures
from ppdm_dask.job import Job
from ppdm_dask.keys.ledger import Overtaken
from ppdm_dask.keys.secret import Secret
from ppdm_dask.location import Location, PathLike
from ppdm_dask.mechanisms import Batch, Fitted, mechanism_for
from ppdm_dask.mechanisms.mechanism import Written
from ppdm_dask.methods.chain import Chain
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.publish import staging_for
from ppdm_dask.publish.staging import Staging
from ppdm_dask.report.html import readme
from ppdm_dask.report.model import Report
from ppdm_dask.sources import SourceLike

if TYPE_CHECKING:
    from distributed import Client


@reporting_store_failures()
def release(
    source: SourceLike,
    dest: PathLike,
    job: Job | None = None,
    *,
    client: "Client | None" = None,
    stop: threading.Event | None = None,
) -> Report:
    """Make a release of `source`, and publish it at `dest` if it keeps its promise.

    Args:
        source: A path or URL, or a pandas or Dask dataframe.
        dest: The folder to publish, on a local disk or in an object store.
        job: The settings. By default, a differentially private release at epsilon 1.
        client: A Dask cluster's client, which is left open.
        stop: Setting it, from any thread, cancels the run.

    Raises:
        RiskTooHigh: The release was refused. The exception has the `report`.
        InputError: The data or the settings are wrong.
        RunError: The run failed, and trying again may work.

    Example:
        >>> report = release("orders/", "out", Job(pseudonym="customer_id", key="owner.key.json"))
        >>> report.privacy.epsilon
        1.0
    """
    job, target = job or Job(), Location.parse(dest)
    inputs = Located.locate(source, job)
    files = OwnerFiles.of(job, target, *inputs.sources, is_release=True)
    staging = staging_for(target, "release", job.overwrite, *inputs.sources)
    if job.pseudonym and not files.key:
        raise InputError("--pseudonym needs --key FILE, or nobody could link the labels back.")

    with ExitStack() as stack:
        key = stack.enter_context(Keyring.open(files.key))
        runner = stack.enter_context(connect(job.scheduler, client, stop))
        tables = inputs.open(runner, stack)
        job = settle(tables, job, key.recipe)
        chain = Chain.parse(job.method)
        mechanism_for(chain).check(job)
        folder = stack.enter_context(staging.open(runner))
        data = dataset(tables, job, key.secret, key.recipe)
        report = _unpublished(data, job, chain, target, key)

        try:
            batch = Batch(job, key.secret, Secret(), stack, key.recipe, key.ledger, str(target))
            fitted = _fit(chain, data, batch)
        except RiskTooHigh as refusal:
            report = replace(report, refusal=str(refusal))
            raise _refusal(report, files.render(report)) from None

        is_allowed = not fitted.guarantee().refusal  # Real rows are attacked here.
        with Judge(job, key.secret).meanwhile(fitted) as judging:
            written = fitted.write(folder) if is_allowed else None
        publish = partial(_publish, written, fitted, data, staging, key)
        try:
            report = _judged(report, fitted, judging.result(), key)
            pages = files.render(report)
        except Exception as error:
            if not fitted.is_proven:
                raise
            publish()  # Judging reads raw rows, so its failure must not decide what appears.
            why = error if isinstance(error, InputError) else type(error).__name__
            raise RunError(
                f"The release was published, but has no report, as judging it failed: {why}"
            ) from error
        if report.refusal:
            data.check_unchanged()
            raise _refusal(report, pages)
        publish()

    save(pages, "The release was published")
    return report


@working("Fitting")
def _fit(chain: Chain, data: Dataset, batch: Batch) -> Fitted:
    """If another run has added to the key's ledger meanwhile, this one starts again after it.

    Each round has a winner, so of n runs at once none starts more than n times.
    """
    while True:
        with suppress(Overtaken):
            return mechanism_for(chain).of(chain, data, batch)
        batch = replace(batch, fresh=Secret())


def _publish(
    written: Written | None, fitted: Fitted, data: Dataset, staging: Staging, key: Keyring
) -> None:
    assert written
    data.check_unchanged()
    guide = readme(written.columns, written.notes)
    staging.seal(written.columns, written.parts, written.notes, guide)
    data.source.runner.check_not_cancelled()
    key.save(fitted.recipe)
    staging.publish()


def _unpublished(data: Dataset, job: Job, chain: Chain, target: Location, key: Keyring) -> Report:
    return Report(
        **vars(provenance(data.source, job)),
        method=str(chain),
        published=False,
        refusal=None,
        destination=str(target),
        key_fingerprint=key.fingerprint(published=False),
    )


def _judged(report: Report, fitted: Fitted, judgement: Judgement, key: Keyring) -> Report:
    risk, privacy, refusal = fitted.guarantee()  # Rows that were written have the last word.
    return replace(
        report,
        published=not refusal,
        refusal=refusal,
        rows=fitted.rows,
        key_fingerprint=key.fingerprint(published=not refusal),
        risk=risk,
        privacy=privacy,
        clustering=judgement.clustering,
        fidelity=judgement.fidelity,
        picture=judgement.picture,
        distortion=fitted.distortion(),
        people=fitted.description.people,
        columns=fitted.description.columns,
    )


def _refusal(report: Report, pages: dict[Location, str]) -> RiskTooHigh:
    save(pages, "Nothing was published")
    return RiskTooHigh(str(report.refusal), report)
