"""A number, as a z-score of itself or of its logarithm, and an indicator of its blanks."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import field_validator

from ppdm_dask.columns.kinds.kind import Encoder, Kind, Style
from ppdm_dask.columns.strays import Bounds, Range, is_code, is_far_code
from ppdm_dask.columns.values import as_text, family_of, numbers
from ppdm_dask.settings import Lowercase
from ppdm_dask.shapes import PATTERNS, read_numbers
from ppdm_dask.summary import Array, Moments
from ppdm_dask.text import (
    BOUND,
    CURRENCIES,
    SUFFIXES,
    currencies,
    is_marker,
    matches,
    parse_numbers,
    without_suffix,
)

AS_TEXT = "numbers as text"
LARGEST = 1e100  # Squares of anything larger overflow when they are added up.
NEAR = 8  # Deviations.
ROUNDING = 8  # Values this many of a float's last digits apart are the same value.


class Number(Kind, frozen=True):
    kind: str = "number"
    decimal: Annotated[Literal["point", "comma"], Lowercase] = "point"  # In text.
    suffix: Annotated[str | None, Lowercase] = None  # In text, such as "months".
    currency: str | None = None  # In text. An amount in another one is not read.
    # With this mark, nothing has shown whether text like 1,250 is thousands.
    doubtful: Literal["", ".", ","] = ""
    mean: float = 0.0  # Also stands in for missing values.
    deviation: float = 1.0  # After filling; 1 for a constant column.
    bounds: Bounds | None = None
    usual: Range | None = None  # Conventional codes far outside it are missing.
    blank: float = 0.0  # The share of blanks, if they have an indicator of their own.
    rounding: float | None = None  # For a constant column: how far rounding moved its values.

    parameters: ClassVar[tuple[str, ...]] = ("missing", "weight", "decimal", "suffix")
    markers: ClassVar[tuple[str, ...]] = ()  # Text for "missing", beside the usual.
    is_time: ClassVar[bool] = False
    largest: ClassVar[float] = np.float64(LARGEST)  # Anything beyond counts as infinite.

    @field_validator("suffix")
    @classmethod
    def _is_known(cls, suffix: str | None) -> str | None:
        if suffix is not None and suffix not in SUFFIXES:
            raise ValueError(f"should be one of {', '.join(SUFFIXES)}")
        return suffix

    def accepts(self, declared: pa.DataType) -> bool:
        return family_of(declared) in ("number", "text")

    def parses(self, declared: pa.DataType) -> bool:
        """Whether a column of this type is read as text."""
        return family_of(declared) == "text"

    def read(self, column: pa.ChunkedArray) -> Array:
        values = self.as_written(column)[0]
        if values.dtype.kind == "f" and (is_far := self.is_infinite(values)).any():
            values = np.where(is_far, np.nan, values)
        return self._without_codes(values)

    def as_written(self, column: pa.ChunkedArray) -> tuple[Array, Array]:
        """The values with their codes and infinities, and where text didn't parse."""
        if not self.parses(column.type):
            return numbers(column), np.zeros(len(column), bool)
        entries, places = as_text(column)
        is_blank = is_marker(entries, [*self.markers, *self.missing])
        parsed = np.where(is_blank, np.nan, self.parse(entries))
        failed = np.isnan(parsed) & ~is_blank
        return np.append(parsed, np.nan)[places], np.append(failed, False)[places]

    def is_infinite(self, values: Array) -> Array:
        return (values > self.largest) | (values < -self.largest)

    def is_unparsed(self, column: pa.ChunkedArray) -> Array:
        """Where a value is infinite, or text that is neither of this kind nor "missing"."""
        values, failed = self.as_written(column)
        return np.asarray(failed | self.is_infinite(values))

    def unparsed(self, column: pa.ChunkedArray) -> int:
        return int(self.is_unparsed(column).sum())

    def parse(self, text: pa.Array) -> Array:
        text = pc.utf8_trim_whitespace(without_suffix(text, self.suffix) if self.suffix else text)
        values = read_numbers(text, self.decimal, self.doubtful)
        if self.doubtful and self.mean:
            is_doubtful = matches(text, PATTERNS[f"1{self.doubtful}250"])
            values[is_doubtful] = self._as_fits(text.filter(is_doubtful))
        if self.currency:
            ours = [list(CURRENCIES).index(self.currency), len(CURRENCIES)]
            values = np.where(np.isin(currencies(text), ours), values, np.nan)
        return values

    def is_code(self, values: Array) -> Array:
        """Where a value is one of `missing`."""
        return is_code(values, self.codes().tolist(), self.is_time)

    def codes(self) -> Array:
        """The numbers among `missing`. The mark ">89" doesn't make 89 one."""
        marks = pa.array(self.missing, pa.string())
        codes = parse_numbers(marks, "point")[~matches(marks, BOUND)]
        return codes[~np.isnan(codes)]

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        if self.pinned and self.why == AS_TEXT:  # The counts added the mark to what was pinned.
            del settings["decimal"]
        return settings

    def with_codes(self, codes: Sequence[float], usual: Range | None) -> Self:
        """With these values as `missing` too, and any other code that is far outside `usual`."""
        return self.but(missing=[*self.missing, *map(self._spelled, codes)], usual=usual)

    def _spelled(self, value: float) -> str:
        return f"{value:.15g}"

    def transform(self, values: Array) -> Array:
        """From the column's own units to those in which it is z-scored."""
        return values

    def adapted(self, sample: pa.ChunkedArray) -> Self:
        """With whatever `transform` has to learn from a sample."""
        return self

    def fitted(self, moments: Moments, rows: float, declared: pa.DataType) -> Self:
        """From the moments of the transformed values, of which there are `rows` once filled."""
        # With an indicator, the number and its blanks share the weight of one column. If most are
        # blank, having a number at all says more than which.
        rows *= (1 - self.blank) * min(2 * (1 - self.blank), 1) ** 2
        precision = np.finfo(np.float32 if declared == pa.float32() else np.float64).eps
        spread = float(np.nan_to_num(moments.high - moments.low))
        is_rounding = not pa.types.is_integer(declared) and spread <= (
            ROUNDING * precision * abs(moments.low)
        )
        if is_rounding or not spread:
            return self.but(mean=float(np.nan_to_num(moments.low)), rounding=spread)
        return self.but(mean=float(moments.mean), deviation=float(np.sqrt(moments.squares / rows)))

    @property
    def varies(self) -> bool:
        return self.rounding is None

    def values(self, column: pa.ChunkedArray) -> Array:
        values = self.transform(self.read(column))
        if values.dtype.kind == "f" and np.isnan(values.min(initial=0)):
            values = np.where(np.isnan(values), self.mean, values)
        if self.rounding:
            values = np.where(np.abs(values - self.mean) <= self.rounding, self.mean, values)
        return self.bounds.clip(values)[0] if self.bounds else values

    def wild(self, column: pa.ChunkedArray) -> int:
        """How many values lie beyond the bounds."""
        return self.bounds.clip(self.transform(self.read(column)))[1] if self.bounds else 0

    def units(self, style: Style) -> tuple[Array, Array]:
        shift, scale = (self.mean, self.deviation) if style.standardize else (0.0, 1.0)
        return np.array([shift]), np.array([scale / self.weight])

    def _as_fits(self, text: pa.Array) -> Array:
        """Text like 1,250 by whichever decimal mark brings it near the key's mean, if one does."""
        readings = np.array([parse_numbers(text, mark) for mark in ("point", "comma")])
        is_near = np.abs(self.transform(readings) - self.mean) < NEAR * self.deviation
        return np.where(is_near.sum(axis=0) == 1, (readings * is_near).sum(axis=0), np.nan)

    def _without_codes(self, values: Array) -> Array:
        if self.usual and (far := is_far_code(values, self.usual, self.is_time)).any():
            values = np.where(far, np.nan, values)
        return np.where(self.is_code(values), np.nan, values) if self.missing else values


class Log(Number, frozen=True):
    """A skewed amount."""

    kind: str = "log"
    unit: float = 1.0  # Nearer to zero than this the logarithm is a line, so it takes any sign.

    def transform(self, values: Array) -> Array:
        return logarithm(values, self.unit)

    def adapted(self, sample: pa.ChunkedArray) -> Self:
        return self.but(unit=choose_log_unit(self.read(sample).astype(float)))


def logarithm(values: Array, unit: float) -> Array:
    """A logarithm well above `unit`, a straight line through zero, and odd for refunds."""
    with np.errstate(over="ignore"):
        return np.asarray(np.arcsinh(values / unit))


def exponential(values: Array, unit: float) -> Array:
    """The inverse of `logarithm`."""
    return np.asarray(np.sinh(values) * unit)


def choose_log_unit(values: Array) -> float:
    """The power of two under a tenth of the sizes that aren't zero."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return 2.0 ** math.floor(math.log2(np.quantile(sizes, 0.1))) if len(sizes) else 1.0


class Blank(Kind, frozen=True):
    """An encoding adds this beside a number that is often blank."""

    kind: str = "category"
    of: Number

    @classmethod
    def beside(cls, number: Number) -> Blank:
        return cls(name=f"{number.name}=(missing)", of=number)

    def column(self, table: pa.Table) -> pa.ChunkedArray:
        return table[self.of.name]

    def accepts(self, declared: pa.DataType) -> bool:
        return self.of.accepts(declared)

    def read(self, column: pa.ChunkedArray) -> Array:
        return np.asarray(np.isnan(self.of.but(usual=None, missing=[]).read(column)))

    def values(self, column: pa.ChunkedArray) -> Array:
        return self.read(column)

    @property
    def varies(self) -> bool:
        return True

    def units(self, style: Style) -> tuple[Array, Array]:
        """Standardised, its variance is the share of blanks, and the number's is the rest."""
        share = self.of.blank
        shift, scale = (share, (1 - share) ** 0.5) if style.standardize else (0.0, 1.0)
        return np.array([shift]), np.array([scale / self.of.weight])

    def encoder(self, style: Style) -> Encoder:
        return partial(_encode, *self.units(style))


def _encode(shift: Array, scale: Array, blanks: Array, out: Array) -> None:
    out[0] = (blanks - shift) / scale
