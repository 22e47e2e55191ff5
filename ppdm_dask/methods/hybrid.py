"""Singular value decomposition and shearing, the two steps of the hybrid paper."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from ppdm_dask.errors import InputError
from ppdm_dask.linalg.qr import RFactor, numerical_rank
from ppdm_dask.methods.step import Columns, ColumnWise, Inputs, Step, check_rank
from ppdm_dask.settings import Count, Lowercase, Real
from ppdm_dask.summary import Array

VARIANCE_KEPT = 0.9


@dataclass(eq=False)
class SVD(Step):
    """With A = U W Vt, the approximation U W Vt at a lower rank, or the rotation U W V.

    By default the approximation keeps 90% of the variance, and the rotation keeps everything.
    """

    rank: Count | None = None
    form: Annotated[Literal["approximate", "rotated"], Lowercase] = "approximate"

    needs = RFactor

    def learn(self, summary: RFactor, inputs: Inputs, rng: np.random.Generator) -> None:
        self.singular_values_, vt = summary.svd()
        width = len(vt)
        if self.form == "rotated":
            rank, most, back = self.rank or width, width, vt.T
        else:
            # At full rank the approximation would be the table itself.
            rank, most, back = self.rank or _enough(self.singular_values_), width - 1, vt
        check_rank("svd", rank, most, width)
        self.components_, self.back_ = vt[:rank], back[:rank]

    def apply(self, block: Array, rng: np.random.Generator | None) -> Array:
        return (self.back_.T @ (self.components_ @ block.T)).T


def _enough(singular_values: Array) -> int:
    variance = np.cumsum(singular_values**2)
    enough = int(np.searchsorted(variance, VARIANCE_KEPT * variance[-1])) + 1
    return max(min(enough, numerical_rank(singular_values) - 1), 1)


@dataclass(eq=False)
class Shear(ColumnWise):
    """x + Sh * x, with Sh drawn between `low` and `high` for each row or for each column."""

    low: Real = 2.5
    high: Real = 3.5
    per: Annotated[Literal["row", "column"], Lowercase] = "row"
    columns: Columns | None = None

    def check(self) -> None:
        if self.low > self.high:
            raise InputError(f"shear: low={self.low:g} is above high={self.high:g}.")
        if self.low <= -1 <= self.high:
            raise InputError(
                "shear: Sh = -1 would erase a row. Keep low and high on one side of it."
            )

    @property
    def draws_per_row(self) -> bool:
        return self.per == "row" and self.low < self.high

    def learn(self, summary: None, inputs: Inputs, rng: np.random.Generator) -> None:
        self.selected_ = inputs.select(self.columns)
        count = len(self.selected_)
        if self.per == "column":
            self.factors_ = 1 + rng.uniform(self.low, self.high, count)
        else:
            self.factors_ = np.full(count, 1 + (self.low + self.high) / 2)

    def distort(self, block: Array, rng: np.random.Generator | None) -> Array:
        if rng and self.draws_per_row:
            return block * rng.uniform(1 + self.low, 1 + self.high, (len(block), 1))
        return np.asarray(block * self.factors_)
