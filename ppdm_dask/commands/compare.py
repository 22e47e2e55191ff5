"""Several methods side by side on one table. Nothing is released."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from ppdm_dask.commands.judging import Judge, provenance
from ppdm_dask.commands.opening import Inputs, dataset, settle
from ppdm_dask.commands.owner import OwnerFiles, save
from ppdm_dask.engine import connect
from ppdm_dask.errors import InputError, PpdmError, RiskTooHigh, reporting_store_failures
from ppdm_dask.job import DEFAULT_METHOD, Job
from ppdm_dask.keys.secret import Secret
from ppdm_dask.mechanisms import Batch, Fitted, Mechanism, mechanism_for
from ppdm_dask.methods import STEPS
from ppdm_dask.methods.chain import Chain, Method
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.report.model import Assessment, Comparison
from ppdm_dask.sources import SourceLike

if TYPE_CHECKING:
    from distributed import Client

USUAL_METHODS = (*STEPS, "svd+shear", "microaggregate+rotate", DEFAULT_METHOD)
RELEASE_ONLY = ("method", "key", "overwrite", "budget")


@reporting_store_failures()
def compare(
    source: SourceLike,
    methods: Sequence[Method] = (),
    job: Job | None = None,
    *,
    seed: int | None = None,
    client: "Client | None" = None,
) -> Comparison:
    """Weigh privacy against clustering quality, method by method. Nothing is released or spent.

    Args:
        source: A path or URL, or a pandas or Dask dataframe.
        methods: By default every step, the hybrid, the product's default, and the job's own.
        job: The other settings.
        seed: Makes the comparison repeatable.
        client: A Dask cluster's client, which is left open.

    Example:
        >>> compare("people/", ["svd+shear", "synthesize"], seed=0).best.method
        'synthesize'
    """
    job, secret = (job or Job()).updated(budget=None), Secret.from_seed(seed)
    inputs = Inputs.locate(source, job)
    wanted = [methods] if isinstance(methods, str) else methods or [*USUAL_METHODS, job.method]
    mechanisms = {str(chain): mechanism_for(chain) for chain in map(Chain.parse, wanted)}
    files = OwnerFiles.of(job, None, *inputs.sources)

    with ExitStack() as stack:
        tables = inputs.open(stack.enter_context(connect(job.scheduler, client)), stack)
        job = settle(tables, job, None)
        data = dataset(tables, job, secret, None)
        fits, skipped = _fit_all(mechanisms, data, Batch(job, secret, secret.derive("run"), stack))
        if skipped and (methods or not fits):
            raise next(iter(skipped.values()))
        judge, assessments = Judge(job, secret), []
        for name in filter(fits.__contains__, mechanisms):
            guarantee, clustering, picture = judge(fits[name])
            distortion = fits[name].distortion()
            assessments.append(
                Assessment(name, guarantee.risk, guarantee.privacy, clustering, distortion, picture)
            )
        data.check_unchanged()

    origin = provenance(data.source, job)
    settings = {name: value for name, value in origin.settings.items() if name not in RELEASE_ONLY}
    described = fits[assessments[-1].method].description
    comparison = Comparison(
        **vars(replace(origin, date=origin.date[:10], settings=settings | {"seed": seed})),
        methods=assessments,
        skipped={name: str(why) for name, why in skipped.items()},
        rows=data.census.rows,
        people=described.people,
        columns=described.columns,
    )
    save(files.render(comparison), "The comparison ran")
    return comparison


def _fit_all(
    mechanisms: dict[str, Mechanism], data: Dataset, batch: Batch
) -> tuple[dict[str, Fitted], dict[str, PpdmError]]:
    """Each fit, or why its method doesn't suit. Methods that can share their passes do."""
    sharing: dict[Hashable, list[str]] = defaultdict(list)
    for name, mechanism in mechanisms.items():
        sharing[mechanism.preparation].append(name)
    fits: dict[str, Fitted] = {}
    skipped: dict[str, PpdmError] = {}
    for names in sharing.values():
        first = mechanisms[names[0]]
        prepared = first.prepare(data, batch)
        for name in names:
            try:
                fits[name] = mechanisms[name].fit(prepared)
            except (InputError, RiskTooHigh) as error:
                skipped[name] = InputError(str(error).removeprefix("Not published: "))
        if fitted := [fits[name] for name in names if name in fits]:
            first.measure(fitted)
    return fits, skipped
