"""Random projection, a baseline of the fuzzy paper."""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.methods.step import Inputs, Linear, check_rank
from ppdm_dask.settings import Count


@dataclass(eq=False)
class Project(Linear):
    """A G / sqrt(rank), with G standard normal. By default, 80% of the columns remain."""

    rank: Count | None = None

    def learn(self, summary: None, inputs: Inputs, rng: np.random.Generator) -> None:
        width = len(inputs.names)
        rank = self.rank or max(width * 4 // 5, 1)
        check_rank("project", rank, width, width)
        self.matrix_ = rng.standard_normal((width, rank)) / np.sqrt(rank)
