"""Several methods side by side on one table. Nothing is released."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ppdm_dask.commands.describe import describe_columns, describe_settings, versions
from ppdm_dask.commands.fitting import fit, fit_encoding
from ppdm_dask.commands.original import Original
from ppdm_dask.commands.owner import OwnerFiles, save
from ppdm_dask.commands.recipe import Recipe
from ppdm_dask.commands.survey import Survey, assign_roles
from ppdm_dask.commands.sweep import measure_all
from ppdm_dask.commands.trial import Trial
from ppdm_dask.engine import connect
from ppdm_dask.errors import InputError
from ppdm_dask.job import DEFAULT_METHOD, Job
from ppdm_dask.keys.secret import Secret
from ppdm_dask.linalg.qr import RFactor
from ppdm_dask.location import PathLike
from ppdm_dask.methods import STEPS
from ppdm_dask.methods.chain import Chain, Method
from ppdm_dask.report.model import Comparison
from ppdm_dask.sources import locate

if TYPE_CHECKING:
    from distributed import Client

USUAL_METHODS = (*STEPS, "svd+shear", DEFAULT_METHOD)
RELEASE_ONLY = ("method", "key", "overwrite")


def compare(
    source: PathLike,
    methods: Sequence[Method] = (),
    job: Job | None = None,
    *,
    seed: int | None = None,
    client: "Client | None" = None,
) -> Comparison:
    """Privacy against clustering quality, from one sample and one reading for all methods.

    By default: every step, the hybrid, the product's default, and the job's own method.
    """
    job, listing = job or Job(), locate(source)
    wanted = [methods] if isinstance(methods, str) else methods or [*USUAL_METHODS, job.method]
    chains = list({str(chain): chain for chain in map(Chain.parse, wanted)}.values())
    files = OwnerFiles.of(job, None, listing)

    with connect(job.scheduler, client) as runner, listing.open(runner) as lake:
        roles = assign_roles(lake.schema, job)
        roles.check(lake.schema)
        factor = any(chain.steps[0].needs is RFactor for chain in chains)
        survey = Survey.take(lake, roles, job.sample, Secret.from_seed(seed), factor)
        fitted = dict(zip(map(str, chains), fit(survey, job, chains), strict=True))
        recipes = [recipe for recipe in fitted.values() if isinstance(recipe, Recipe)]
        skipped = {name: why for name, why in fitted.items() if isinstance(why, InputError)}
        if skipped and (methods or not recipes):
            raise next(iter(skipped.values()))

        reference = Original(survey, job, fit_encoding(survey, job, ordinal=False, clip=True))
        originals = {reference.encoding.model_dump_json(): reference}
        width = max(len(recipe.encoding.names) for recipe in recipes)
        trials = []
        for recipe in recipes:
            fresh = Original(survey, job, recipe.encoding)
            original = originals.setdefault(fresh.encoding.model_dump_json(), fresh)
            trials.append(Trial.run(recipe, original, reference, width))
        outcomes = measure_all(lake, [trial.sweep for trial in trials])
        comparison = Comparison(
            methods=list(map(Trial.assess, trials, outcomes)),
            skipped={name: str(why) for name, why in skipped.items()},
            rows=lake.rows,
            source=lake.name,
            columns=describe_columns(survey, reference.encoding),
            settings={
                **{k: v for k, v in describe_settings(job).items() if k not in RELEASE_ONLY},
                "seed": seed,
            },
            versions=versions(),
        )
        lake.check_unchanged()
    save(files.render(comparison), "The comparison ran")
    return comparison
