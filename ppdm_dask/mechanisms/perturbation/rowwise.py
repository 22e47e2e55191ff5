"""The papers' methods alone: each row is changed by itself, and only attacks tell how well."""

import shlex
from functools import cached_property

from ppdm_dask.attacks import Audit
from ppdm_dask.mechanisms.guarantee import Guarantee, Privacy, for_each, in_a_hundred
from ppdm_dask.mechanisms.perturbation.gate import (
    among,
    count_rarest_kept,
    people_needed,
    refusal,
    risk_of,
)
from ppdm_dask.mechanisms.perturbation.perturbed import Perturbed
from ppdm_dask.mechanisms.perturbation.transform import Measured, Transform
from ppdm_dask.mechanisms.perturbation.writer import Writer
from ppdm_dask.methods import Microaggregate
from ppdm_dask.methods.chain import Chain
from ppdm_dask.publish.output import Parts

ENOUGH_ISOLATED = 300
MOST_DRAWS = 20


class Rowwise(Perturbed):
    clips = False  # The papers' methods are defined on plain z-scores.

    def guarantee(self) -> Guarantee:
        real, audit, rarest = self.real, self._audit, count_rarest_kept(self.real)
        assert audit.reidentification is not None
        basis = "all rows" if real.holds_every_row else "sample"
        found = audit.reidentification, audit.worst, basis
        if rarest and 1 / (alike := min(rarest.values())) > audit.reidentification:
            found = 1 / alike, among(alike), "all rows"
        risk = risk_of(real, audit, *found)
        statement = (
            f"Nothing is proven: among the most exposed people, our attackers find "
            f"{in_a_hundred(risk.found)} in 100 (the limit is {risk.limit * 100:g}). "
            f"That is counted {for_each(risk.person)}."
        )
        advice = _better_method(self.transform.chain, people_needed(risk.limit))
        privacy = Privacy.of("attacks only", statement, risk.person)
        return Guarantee(risk, privacy, refusal(real, risk, advice, anyway=1))

    @cached_property
    def _audit(self) -> Audit:
        """A small table's most isolated 1% are a handful, and one draw of noise may hide or show
        them by luck. So the rates are pooled over several draws."""
        first = self._attack()
        audit = Audit.of(first)
        is_close = self.job.max_risk < 1 and audit.everyone <= 2 * self.job.max_risk
        if not (is_close and self.transform.chain.draws_per_row):
            return audit
        draws = range(1, min(MOST_DRAWS, ENOUGH_ISOLATED // len(first.people.isolated)))
        return audit.pooled_with(map(self._attack, draws))

    def _final_transform(self, plain: Transform) -> Transform:
        return plain

    def _write(self, writer: Writer) -> tuple[Measured, Parts]:
        return writer.write_in_place(self.real.table)


def _better_method(chain: Chain, needed: int) -> str:
    size = f":size={needed}" if needed > Microaggregate.size else ""
    proven, grouped = (f"{first}+{chain}" for first in ("synthesize", f"microaggregate{size}"))
    return (
        f"For differential privacy, give --method {shlex.quote(proven)}. "
        f"To hide real rows in groups, give --method {shlex.quote(grouped)}."
    )
