"""A skewed amount, as the z-score of its logarithm."""

from typing import Self

import pyarrow as pa

from ppdm_dask.columns.kinds.number import Number
from ppdm_dask.privacy.scales import choose_log_unit, logarithm
from ppdm_dask.summary import Array


class Log(Number, frozen=True):
    kind: str = "log"
    unit: float = 1.0  # Nearer to zero than this the logarithm is a line, so it takes any sign.

    def transform(self, values: Array) -> Array:
        return logarithm(values, self.unit)

    def adapted(self, sample: pa.ChunkedArray) -> Self:
        return self.but(unit=choose_log_unit(self.read(sample).astype(float)))
