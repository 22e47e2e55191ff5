"""The encoded real rows, as `fit_chain` sees them: a sample, and summaries of all."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from ppdm_dask.columns.kinds import Number
from ppdm_dask.encoding import Encoding
from ppdm_dask.encoding.collection import Encoded, encoded, summary_of
from ppdm_dask.engine.bags import mapped
from ppdm_dask.keys.secret import Secret
from ppdm_dask.mechanisms.perturbation.rows import RealRows
from ppdm_dask.methods.chain import Chain, Matrix
from ppdm_dask.methods.step import Step
from ppdm_dask.summary import Array, Summary


@dataclass(frozen=True, repr=False)
class EncodedRows:
    """The encoded rows, after the steps that have been fitted so far."""

    real: RealRows
    encoding: Encoding
    steps: tuple[Step, ...] = ()

    def after(self, step: Step) -> EncodedRows:
        return EncodedRows(self.real, self.encoding, (*self.steps, step))

    def sample(self) -> Array:
        """One row for each person, so that someone with many gets no group to themselves."""
        return self._in_memory().sample()[self.real.first_rows]

    def summary(self, kind: type[Summary]) -> Any:
        if self.real.holds_every_row:
            return self._in_memory().summary(kind)
        if self.steps:
            return self._reduce(kind)
        key = (self.encoding.model_dump_json(), kind)
        return self._from_profile(kind) or self.real.once(key, partial(self._reduce, kind))

    def _in_memory(self) -> Matrix:
        values = self.real.encoded(self.encoding).values
        return Matrix(values, self.real.batch.secret, self.steps)

    def _from_profile(self, kind: type[Summary]) -> Any:
        """The first pass has the summary already, if encoding only shifts and scales."""
        profile, columns = self.real.clipped(self.encoding.columns), self.encoding.columns
        is_plain = all(isinstance(each, Number) and not each.rounding for each in columns)
        is_complete = not any(map(profile.missing.get, profile.numeric))
        if not (is_plain and is_complete and profile.numeric == self.encoding.sources):
            return None
        made: list[Any] = [each for each in (profile.moments, profile.factor) if type(each) is kind]
        return made[0].rescaled(*self.encoding.units) if made else None

    def _reduce(self, kind: type[Summary]) -> Any:
        table, encoding = self.real.table, self.encoding
        secret = self.real.secret_of(encoding.sources).derive("fit")
        width = len(encoding.names)
        rows = encoded(table, encoding, table.partitions(2 * width, held_per_row=8 * width))
        steps = (partial(_apply, step, secret.derive(at)) for at, step in enumerate(self.steps))
        width = len(Chain(self.steps).output_names(encoding.names))
        return summary_of(table.runner, mapped(rows, *steps), width, kind)


def _apply(step: Step, noise: Secret, rows: Encoded) -> Encoded:
    return rows._replace(values=step.apply(rows.values, noise.rng(rows.block.start)))
