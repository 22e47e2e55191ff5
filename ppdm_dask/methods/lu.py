"""LU factorization, from the LU paper."""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.errors import InputError
from ppdm_dask.linalg.pivots import Pivots
from ppdm_dask.methods.step import Inputs, Linear


@dataclass(eq=False)
class LU(Linear):
    """With A = L U, only L: one column for each independent column of A. U stays in `upper_`."""

    needs = Pivots

    def learn(self, summary: Pivots, inputs: Inputs, rng: np.random.Generator) -> None:
        if not len(summary.rows):
            raise InputError("lu has nothing to factor: every private column is constant or zero.")
        self.upper_, self.matrix_ = summary.factors()
