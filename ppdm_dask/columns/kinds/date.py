"""A date or a time, as the z-score of its seconds since 1970."""

import re
import time
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import field_validator

from ppdm_dask.columns.kinds.number import Number
from ppdm_dask.columns.strays import whole_days
from ppdm_dask.columns.values import DAY, family_of
from ppdm_dask.summary import Array
from ppdm_dask.text import UNIX_TIME, parse_dates, unix_seconds

CENTURY = 36_525 * DAY  # From any day of the 1900s after February 1900.


class Date(Number, frozen=True):
    kind: str = "date"
    format: str | None = None  # Of text, as for strptime. None is ISO 8601.
    past: bool = False  # Whether a year of two digits is never in the future, as for births.

    markers: ClassVar[tuple[str, ...]] = ("0", "-1", "00000000", "99999999")
    parameters: ClassVar[tuple[str, ...]] = ("missing", "weight", "format", "past")
    is_time: ClassVar[bool] = True
    largest: ClassVar[float] = 100 * CENTURY  # Databases write "infinity" as their last date.

    @field_validator("format")
    @classmethod
    def _has_directives(cls, format: str | None) -> str | None:
        if format == UNIX_TIME:
            return format
        directives = re.findall("%(.?)", format or "%Y")
        if not directives or not set(directives) <= set("aAbBdfHIjmMpSyYzZ"):
            raise ValueError("should be like %d/%m/%Y")
        if len(set(directives)) < len(directives):
            raise ValueError("has one part twice")
        return format

    def accepts(self, declared: pa.DataType) -> bool:
        family = family_of(declared)
        return family in ("time", "text") or (family == "number" and self.format is not None)

    def parses(self, declared: pa.DataType) -> bool:
        as_digits = family_of(declared) == "number" and self.format not in (None, UNIX_TIME)
        return as_digits or super().parses(declared)

    def as_written(self, column: pa.ChunkedArray) -> tuple[Array, Array]:
        values, failed = super().as_written(column)
        is_ticks = self.format == UNIX_TIME and family_of(column.type) == "number"
        return unix_seconds(values) if is_ticks else values, failed

    def parse(self, text: pa.Array) -> Array:
        seconds = parse_dates(text, self.format)
        if self.past and "%y" in (self.format or ""):
            return np.where(seconds > time.time() + DAY, seconds - CENTURY, seconds)
        return seconds

    def codes(self) -> Array:
        """A placeholder date stands for its whole day, as in 9999-12-31 23:59:59."""
        seconds = parse_dates(pa.array(self.missing, pa.string()), None)
        return whole_days(seconds[~np.isnan(seconds)])

    def _spelled(self, value: float) -> str:
        return str(np.datetime64(int(value), "s").astype("M8[D]"))
