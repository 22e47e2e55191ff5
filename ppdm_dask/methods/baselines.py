"""The papers' baselines: noise, rotation and projection for the fuzzy one, and PCA for LU's."""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.linalg.qr import RFactor, numerical_rank
from ppdm_dask.methods.step import Columns, ColumnWise, Inputs, Linear, check_rank
from ppdm_dask.settings import Count, Positive
from ppdm_dask.summary import Array, Moments


@dataclass(eq=False)
class Noise(ColumnWise):
    """x + e, with e normal and `scale` times as wide as its column."""

    scale: Positive = 0.3
    columns: Columns | None = None

    needs = Moments

    @property
    def draws_per_row(self) -> bool:
        return True

    def learn(self, summary: Moments, inputs: Inputs, rng: np.random.Generator) -> None:
        self.selected_ = inputs.select(self.columns)
        self.deviations_ = self.scale * summary.deviation[self.selected_]

    def distort(self, block: Array, rng: np.random.Generator | None) -> Array:
        noise = rng.standard_normal(block.T.shape).T if rng else 0
        return np.asarray(block + noise * self.deviations_)


@dataclass(eq=False)
class Rotate(Linear):
    """A Q, with Q drawn uniformly from the orthogonal matrices. Distances are kept exactly."""

    def learn(self, summary: None, inputs: Inputs, rng: np.random.Generator) -> None:
        width = len(inputs.names)
        q, r = np.linalg.qr(rng.standard_normal((width, width)))
        self.matrix_ = q * np.sign(r.diagonal())  # Without these signs, Q is not Haar-distributed.


@dataclass(eq=False)
class Project(Linear):
    """A G / sqrt(rank), with G standard normal. By default, 80% of the columns remain."""

    rank: Count | None = None

    def learn(self, summary: None, inputs: Inputs, rng: np.random.Generator) -> None:
        width = len(inputs.names)
        rank = self.rank or max(width * 4 // 5, 1)
        check_rank("project", rank, width, width)
        self.matrix_ = rng.standard_normal((width, rank)) / np.sqrt(rank)


@dataclass(eq=False)
class PCA(Linear):
    """The centred scores on the first `rank` principal axes; by default, on all that vary."""

    rank: Count | None = None

    needs = RFactor

    def learn(self, summary: RFactor, inputs: Inputs, rng: np.random.Generator) -> None:
        self.singular_values_, vt = summary.svd(centred=True)
        rank = self.rank or max(numerical_rank(self.singular_values_), 1)
        check_rank("pca", rank, len(vt), len(vt))
        self.mean_, self.matrix_ = summary.mean, vt[:rank].T

    def apply(self, block: Array, rng: np.random.Generator | None) -> Array:
        return super().apply(block - self.mean_, rng)
