"""Several methods side by side on one table. Nothing is released."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from statistics import stdev
from typing import TYPE_CHECKING

from ppdm_dask.commands.judging import Judge, provenance
from ppdm_dask.commands.opening import Located, dataset, settle
from ppdm_dask.commands.owner import OwnerFiles, save
from ppdm_dask.engine import connect
from ppdm_dask.engine.progress import working
from ppdm_dask.errors import InputError, PpdmError, reporting_store_failures
from ppdm_dask.job import DEFAULT_METHOD, Job
from ppdm_dask.keys.secret import Secret
from ppdm_dask.measures.quality import AVERAGED, Quality
from ppdm_dask.mechanisms import Batch, Fitted, mechanism_for
from ppdm_dask.mechanisms.comparing import Contest
from ppdm_dask.methods import STEPS
from ppdm_dask.methods.chain import Chain, Method
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.planning.planner import REPEATING
from ppdm_dask.report.model import Assessment, Comparison
from ppdm_dask.sources import SourceLike

if TYPE_CHECKING:
    from distributed import Client

USUAL_METHODS = (*STEPS, "svd+shear", "microaggregate+rotate", DEFAULT_METHOD)
RELEASE_ONLY = ("method", "key", "overwrite", "budget", "rows")
FOR_SOME_METHODS = ("epsilon", "exact_ranks")
MOST_REPEATS = 100
SUMMARISED = (
    "Every method was given one row for each person, as synthesize makes. To release real rows "
    "that way, give --summarise auto."
)


@reporting_store_failures()
def compare(
    source: SourceLike,
    methods: Sequence[Method] = (),
    job: Job | None = None,
    *,
    repeats: int = 1,
    seed: int | None = None,
    client: "Client | None" = None,
) -> Comparison:
    """Weigh privacy against clustering quality, method by method. Nothing is released or spent.

    Args:
        source: A path or URL, or a pandas or Dask dataframe.
        methods: By default every step, the hybrid, the product's default, and the job's own.
        job: The other settings. `epsilon` and `exact_ranks` apply to the methods that have them.
        repeats: How many times each method is fitted and judged, with new randomness. The scores
            are then means, with their `spread`, and the risk is the highest.
        seed: Makes the comparison repeatable.
        client: A Dask cluster's client, which is left open.

    Example:
        >>> compare("people/", ["svd+shear", "synthesize"], seed=0).best.method
        'synthesize'
    """
    job, secret = (job or Job()).updated(budget=None, rows=None), Secret.from_seed(seed)
    inputs = Located.locate(source, job)
    wanted = [methods] if isinstance(methods, str) else methods or [*USUAL_METHODS, job.method]
    specs = {str(Chain.parse(method)): method for method in wanted}
    mechanisms = [mechanism_for(Chain.parse(spec)) for spec in specs.values()]
    _check_options(mechanisms, job, repeats)
    files = OwnerFiles.of(job, None, *inputs.sources)

    runs: dict[str, list[Assessment]] = {name: [] for name in specs}
    skipped: dict[str, PpdmError] = {}
    with ExitStack() as stack:
        tables = inputs.open(stack.enter_context(connect(job.scheduler, client)), stack)
        job = settle(tables, job, None, promises=False)
        data, caveat = dataset(tables, job, secret, None), None
        is_events = data.census.rows_per_person > 1 + REPEATING
        if is_events and job.summarise is None and any(each.is_proven for each in mechanisms):
            job, caveat = job.updated(summarise="auto"), SUMMARISED
            data = replace(data, summaries={})
        for repeat in range(repeats):
            own = secret.derive("repeat", repeat)
            with ExitStack() as cleanup:
                batch = Batch(job, own, own.derive("run"), cleanup)
                contest = Contest(specs, data, batch)
                skipped |= contest.unsuited
                specs = {name: specs[name] for name in contest.fits}
                if skipped and (methods or not specs):
                    raise next(iter(skipped.values()))
                if not repeat:
                    contest.measure()
                judge = Judge(job, own, is_thorough=True)
                with working("Comparing methods", len(specs)) as progress:
                    for name in specs:
                        runs[name].append(_assess(name, contest, judge))
                        progress.advance()
                if not repeat:
                    _measure_in_raw_units([runs[name][0] for name in specs], specs, data, batch)
        data.check_unchanged()

    origin = provenance(data.source, job)
    settings = {name: value for name, value in origin.settings.items() if name not in RELEASE_ONLY}
    described = contest.fits[list(specs)[-1]].description
    comparison = Comparison(
        **vars(replace(origin, date=origin.date[:10], settings=settings | {"seed": seed})),
        methods=[_over_runs(runs[name]) for name in specs],
        skipped={name: str(why) for name, why in skipped.items()},
        rows=data.census.rows,
        people=described.people,
        columns=described.columns,
        repeats=repeats,
        caveat=caveat,
    )
    save(files.render(comparison), "The comparison ran")
    return comparison


def _check_options(mechanisms: Sequence[type[Fitted]], job: Job, repeats: int) -> None:
    """Refuse an option that every one of the methods would ignore."""
    if not 1 <= repeats <= MOST_REPEATS:
        raise InputError(f"--repeats should be between 1 and {MOST_REPEATS}.")
    for option in FOR_SOME_METHODS:
        alone, complaints = Job(**{option: getattr(job, option)}), []
        for mechanism in mechanisms:
            try:
                mechanism.check(alone)
            except InputError as complaint:
                complaints.append(complaint)
        if len(complaints) == len(mechanisms):
            raise complaints[0]


def _assess(name: str, contest: Contest, judge: Judge) -> Assessment:
    fitted, (clustering, fidelity, picture) = contest.fits[name], judge(contest.preview(name))
    risk, privacy, _ = fitted.guarantee()
    return Assessment(name, risk, privacy, clustering, fidelity, fitted.distortion(), picture)


def _measure_in_raw_units(
    methods: Sequence[Assessment], specs: dict[str, Method], data: Dataset, batch: Batch
) -> None:
    """CP and CK rank the columns' means, and those of z-scores are all zero."""
    found = {m.method: m.distortion for m in methods if m.distortion.basis}
    lacking = {name: specs[name] for name in found if found[name].CP is None}
    if batch.job.standardize and lacking:
        raw = replace(batch, job=batch.job.updated(standardize=False, exact_ranks=False))
        contest = Contest(lacking, data, raw)
        contest.measure()
        for name, fitted in contest.fits.items():
            found[name].take_means_from(fitted.distortion())


def _over_runs(runs: Sequence[Assessment]) -> Assessment:
    """The first run's distortion and picture, the worst run's risk, and the mean scores."""
    worst = max(runs, key=lambda run: run.risk.found)
    qualities = [run.clustering for run in runs]
    scores = {name: [getattr(quality, name) for quality in qualities] for name in AVERAGED}
    return replace(
        runs[0],
        risk=worst.risk,
        privacy=worst.privacy,
        clustering=Quality.over_runs(qualities),
        spread={n: stdev(each) for n, each in scores.items() if runs[1:] and None not in each},
    )
