"""The one way round the wall, for reports and real rows. What tunes a model can't import it."""

from ppdm_dask.people.dataset import Dataset
from ppdm_dask.people.days import last_day
from ppdm_dask.people.plan import Plan
from ppdm_dask.people.sample import Sample
from ppdm_dask.privacy.curator import Walled
from ppdm_dask.summary import Array


def raw_sample(people: Walled) -> Sample:
    return people._sample


def unmatched_in_sample(people: Walled) -> Array:
    """For each table, how many of the people it lacks."""
    return people._unmatched


def exact_end(data: Dataset, plan: Plan, people: Walled) -> int:
    """Of the events. It takes a pass over their times, unless the sample has them all."""
    return last_day(people._days) if people._days else data.last_day(plan)
