"""The original's side of a trial, worked out once however many methods are tried."""

from dataclasses import dataclass
from functools import cached_property

from ppdm_dask.attacks.people import People
from ppdm_dask.columns.encoding import Encoding
from ppdm_dask.commands.crowds import rarest_kept
from ppdm_dask.commands.survey import Survey
from ppdm_dask.job import Job
from ppdm_dask.measures.algorithms import Algorithm
from ppdm_dask.measures.quality import Yardstick
from ppdm_dask.summary import Array


@dataclass(frozen=True, repr=False)
class Original:
    survey: Survey
    job: Job
    encoding: Encoding

    @cached_property
    def values(self) -> Array:
        return self.encoding.encode(self.survey.sample)

    @cached_property
    def people(self) -> People:
        rng = self.survey.secret.rng("people")
        return People.of(self.values, self.survey.kept, self.encoding.spans, rng)

    @cached_property
    def yardstick(self) -> Yardstick:
        algorithm = Algorithm.parse(self.job.algorithm)
        secret = self.survey.secret.derive("cluster")
        return Yardstick(self.values, algorithm, self.job.clusters, self.survey.classes, secret)

    @cached_property
    def rarest_kept(self) -> dict[tuple[str, ...], int]:
        return rarest_kept(self.survey) if self.survey.roles.keep else {}
