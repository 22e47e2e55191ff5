"""The step that stands for differentially private synthesis in a method."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from ppdm_dask.methods.step import Inputs, Step
from ppdm_dask.settings import Numeric
from ppdm_dask.summary import Array


@dataclass(eq=False)
class Synthesize(Step):
    """Rows are drawn from at most `groups` noisy groups, with (epsilon, `delta`)-privacy.

    The mechanism does the drawing. To a chain, the drawn rows are simply what this step puts out.
    """

    groups: Annotated[int, Field(ge=1, le=4_096), Numeric] | None = None
    delta: Annotated[float, Field(ge=1e-15, le=1e-2), Numeric] = 1e-6

    def learn(self, summary: None, inputs: Inputs, rng: np.random.Generator) -> None:
        pass

    def apply(self, block: Array, rng: np.random.Generator | None) -> Array:
        return block
