"""Random rotation, a baseline of the fuzzy paper."""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.methods.step import Inputs, Linear


@dataclass(eq=False)
class Rotate(Linear):
    """A Q, with Q drawn uniformly from the orthogonal matrices. Distances are kept exactly."""

    def learn(self, summary: None, inputs: Inputs, rng: np.random.Generator) -> None:
        width = len(inputs.names)
        q, r = np.linalg.qr(rng.standard_normal((width, width)))
        self.matrix_ = q * np.sign(r.diagonal())  # Without these signs, Q is not Haar-distributed.
