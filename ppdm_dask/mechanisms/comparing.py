"""Several methods fitted to the same rows, so that they share the passes and are judged alike."""

from collections.abc import Mapping
from functools import cached_property

import pyarrow as pa

from ppdm_dask.columns.kinds import Shares, Style
from ppdm_dask.encoding import Encoding
from ppdm_dask.engine.progress import working
from ppdm_dask.errors import InputError, RiskTooHigh
from ppdm_dask.measures.quality import Preview
from ppdm_dask.mechanisms import Batch, mechanism_for
from ppdm_dask.mechanisms.perturbation.perturbed import Perturbed
from ppdm_dask.mechanisms.perturbation.rows import RealRows
from ppdm_dask.mechanisms.perturbation.transform import measure_all
from ppdm_dask.mechanisms.synthesis.synthetic import Synthetic
from ppdm_dask.methods.chain import Chain, Matrix, Method, fit_chain
from ppdm_dask.methods.step import Inputs
from ppdm_dask.people.dataset import Dataset


class Contest:
    """Each method's fit, or else why it doesn't suit the table."""

    def __init__(self, methods: Mapping[str, Method], data: Dataset, batch: Batch) -> None:
        self._real = RealRows.read(data, batch)
        self.fits: dict[str, Perturbed | Synthetic] = {}
        self.unsuited: dict[str, InputError] = {}
        for name, method in methods.items():
            try:
                self.fits[name] = self._fit(Chain.parse(method), data, batch)
            except (InputError, RiskTooHigh) as error:
                self.unsuited[name] = InputError(str(error).removeprefix("Not published: "))

    def measure(self) -> None:
        """In place of writing: one pass over all rows, for the distortion of every fit."""
        if fits := [fit for fit in self.fits.values() if isinstance(fit, Perturbed)]:
            results = measure_all(self._real.table, [fit.transform for fit in fits])
            for fit, measured in zip(fits, results, strict=True):
                fit.measured = measured

    def preview(self, name: str) -> Preview:
        """In one encoding. A drawn table gets the real rows', and then goes through its steps."""
        fitted, encoding = self.fits[name], self._encoding
        if isinstance(fitted, Perturbed):
            return self._real.preview(encoding, fitted.released_sample())
        fit = fitted.fit
        drawn, seed = fit.first(min(len(self._real.sample.rows), fit.rows)), fit.seed
        for kind in encoding.columns:  # The noise may have hidden what the real rows show.
            for column in kind.parts if isinstance(kind, Shares) else [kind.name]:
                if column not in drawn.column_names:
                    drawn = drawn.append_column(column, pa.nulls(len(drawn), pa.float64()))
        values, chain = encoding.encode(drawn), Chain.parse(fitted.recipe.method)
        fit_chain(chain, Matrix(values, seed), Inputs(encoding.names, *encoding.units), seed)
        preview = self._real.preview(encoding, chain.apply(values, seed.rng("preview")))
        return preview._replace(drawn=values, people=None, tables=fitted.tables())

    @cached_property
    def _encoding(self) -> Encoding:
        job = self._real.batch.job
        return self._real.encoding(Style(job.categories or "onehot", job.standardize), clip=True)[1]

    @working("Fitting")
    def _fit(self, chain: Chain, data: Dataset, batch: Batch) -> Perturbed | Synthetic:
        mechanism = mechanism_for(chain)
        if issubclass(mechanism, Perturbed):
            return mechanism(self._real, chain)
        return mechanism.of(chain, data, batch)
