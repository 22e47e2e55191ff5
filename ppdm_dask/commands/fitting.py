"""Fitting methods to a lake. Summaries that are needed at the same time share one pass."""

from collections.abc import Generator, Sequence
from functools import partial
from typing import Any

from ppdm_dask.columns.encoding import Encoding
from ppdm_dask.columns.kinds import numbers
from ppdm_dask.columns.wild import Fence
from ppdm_dask.commands.recipe import Recipe
from ppdm_dask.commands.survey import Survey
from ppdm_dask.errors import InputError
from ppdm_dask.job import Job
from ppdm_dask.keys.secret import Secret
from ppdm_dask.methods import Fuzzy
from ppdm_dask.methods.chain import Chain
from ppdm_dask.methods.step import Inputs
from ppdm_dask.sources import Block
from ppdm_dask.summary import Summary, merge, summarise

Request = tuple[Recipe, type[Summary]]  # A summary of what the steps fitted so far put out.


def fit(survey: Survey, job: Job, chains: Sequence[Chain]) -> list[Recipe | InputError]:
    """Each chain, fitted; or the reason why it doesn't suit this table."""
    results: dict[int, Recipe | InputError] = {}
    fitters = [_fitter(survey, job, chain) for chain in chains]
    answers: dict[int, Any] = dict.fromkeys(range(len(chains)))
    while answers:
        requests = {}
        for index, answer in answers.items():
            try:
                requests[index] = fitters[index].send(answer)
            except StopIteration as finished:
                results[index] = finished.value
            except InputError as error:
                results[index] = error
        answers = _answer(survey, requests) if requests else {}
    return [results[index] for index in range(len(chains))]


def fit_encoding(survey: Survey, job: Job, ordinal: bool, clip: bool) -> Encoding:
    numeric = survey.profile.numeric if clip else []
    found = {name: Fence.around(numbers(survey.sample[name])) for name in numeric}
    fences = {name: fence for name, fence in found.items() if fence}
    categories = job.categories or ("ordinal" if ordinal else "onehot")
    profile = survey.tamed(fences)
    return Encoding.fit(survey.roles.private, profile, categories, job.standardize, fences)


def _fitter(survey: Survey, job: Job, chain: Chain) -> Generator[Request, Any, Recipe]:
    """Fits one step after another, and yields whenever one needs a pass over the lake."""
    # The papers' methods are defined on plain z-scores, so only grouping clips.
    ordinal, clip = isinstance(chain.steps[0], Fuzzy), chain.around_grouping() is not None
    encoding = fit_encoding(survey, job, ordinal, clip)
    inputs = Inputs(encoding.names, *encoding.units)
    for index, step in enumerate(chain.steps):
        so_far, rng = Recipe(encoding, Chain(chain.steps[:index])), survey.secret.rng("fit", index)
        summary = None
        if step.needs == "sample" or (step.needs and survey.holds_every_row):
            rows = so_far.chain.apply(encoding.encode(survey.sample), rng)
            if step.needs != "sample":
                summary = summarise(step.needs, rows)
            else:  # Someone with many rows must not get a group to themselves.
                summary = (
                    rows if len(survey.one_row_each) == len(rows) else rows[survey.one_row_each]
                )
        elif step.needs:
            profiled = None if index else _from_profile(survey, encoding, step.needs)
            summary = profiled or (yield so_far, step.needs)
        step.learn(summary, inputs, rng)
        step.restore(step.state())  # Exactly as a later run will find it in the key.
        inputs = Inputs.named(step.output_names(inputs.names))
    return Recipe(encoding, chain, survey.roles.keep)


def _from_profile(survey: Survey, encoding: Encoding, kind: type[Summary]) -> Any:
    """The first pass has the summary already, if encoding only shifts and scales."""
    profile = survey.tamed(encoding.fences)
    if profile.numeric != encoding.sources or any(map(profile.missing.get, profile.numeric)):
        return None
    made: list[Any] = [profile.moments, profile.extra]
    fitting: list[Any] = [each for each in made if type(each) is kind]
    return fitting[0].rescaled(*encoding.units) if fitting else None


def _answer(survey: Survey, requests: dict[int, Request]) -> dict[int, Any]:
    width = max(len(recipe.encoding.names) for recipe, _ in requests.values())
    visit = partial(_summarise_block, requests, survey.batch.derive("fit"))
    return survey.lake.reduce("Fitting", survey.roles.private, visit, width)


def _summarise_block(requests: dict[int, Request], secret: Secret, block: Block) -> dict[int, Any]:
    return {
        index: merge(kind.of(s.released) for s in recipe.run(block.table, secret.rng(block.start)))
        for index, (recipe, kind) in requests.items()
    }
