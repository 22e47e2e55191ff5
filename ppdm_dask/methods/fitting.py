"""The one way in which steps are fitted, for the commands and for the transformers."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from ppdm_dask.keys.secret import Secret
from ppdm_dask.methods.chain import Chain
from ppdm_dask.methods.step import Inputs, Step
from ppdm_dask.summary import Array, Summary, summarise


class Rows(Protocol):
    """What a step is fitted on."""

    def sample(self) -> Array: ...

    def summary(self, kind: type[Summary]) -> Any:
        """Of all rows. For rows that aren't in memory, it takes a pass."""


def fit_step(step: Step, rows: Rows, inputs: Inputs, rng: np.random.Generator) -> None:
    summary = rows.sample() if step.needs == "sample" else step.needs and rows.summary(step.needs)
    step.learn(summary, inputs, rng)


def fit_chain(chain: Chain, after: Callable[[Chain], Rows], inputs: Inputs, secret: Secret) -> None:
    """Fits each step on `after(steps before it)`."""
    for index, step in enumerate(chain.steps):
        fit_step(step, after(Chain(chain.steps[:index])), inputs, secret.rng("fit", index))
        step.restore(step.state())  # Exactly as a later run will find it in the key.
        inputs = Inputs.named(step.output_names(inputs.names))


class MatrixRows:
    """The rows of a matrix, after some steps."""

    def __init__(self, matrix: Array, secret: Secret, steps: Chain) -> None:
        self._rows = partial(steps.apply, matrix, secret.rng("noise while fitting"))

    def sample(self) -> Array:
        return self._rows()

    def summary(self, kind: type[Summary]) -> Any:
        return summarise(kind, self._rows())
