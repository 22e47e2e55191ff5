"""Principal components, the LU paper's baseline."""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.linalg.gram import is_near_origin
from ppdm_dask.linalg.qr import RFactor, numerical_rank
from ppdm_dask.methods.step import Inputs, Linear, check_rank
from ppdm_dask.settings import Count
from ppdm_dask.summary import Array, slabs


@dataclass(eq=False)
class PCA(Linear):
    """The centred scores on the first `rank` principal axes; by default, on all that vary."""

    rank: Count | None = None

    needs = RFactor
    is_near_origin_ = np.array(False)  # For a key that doesn't say.

    def learn(self, summary: RFactor, inputs: Inputs, rng: np.random.Generator) -> None:
        self.singular_values_, vt = summary.svd(centred=True)
        rank = self.rank or max(numerical_rank(self.singular_values_), 1)
        check_rank("pca", rank, len(vt), len(vt))
        self.mean_, self.matrix_ = summary.mean, vt[:rank].T
        deviation = np.linalg.norm(summary.r, axis=0) / np.sqrt(summary.count)
        self.is_near_origin_ = np.array(is_near_origin(summary.mean, deviation))

    def apply(self, block: Array, rng: np.random.Generator | None) -> Array:
        if self.is_near_origin_:
            scores = super().apply(block, rng)
            scores -= self.mean_ @ self.matrix_
            return scores
        scores = np.empty((len(block), self.matrix_.shape[1]), order="F")
        for rows in slabs(*block.shape):
            np.matmul(self.matrix_.T, (block[rows] - self.mean_).T, out=scores[rows].T)
        return scores
