"""Singular value decomposition, from the hybrid paper."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from ppdm_dask.linalg.qr import RFactor, numerical_rank
from ppdm_dask.methods.step import Inputs, Step, check_rank
from ppdm_dask.settings import Count, Lowercase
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
