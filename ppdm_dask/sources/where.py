"""The conditions of `--where`. A value is only ever compared, and never run."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, time
from decimal import Decimal
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from ppdm_dask.arrow import TEXT_TYPES, value_type
from ppdm_dask.errors import InputError
from ppdm_dask.summary import Array

COMPARISONS = {
    "=": pc.equal,
    "in": pc.equal,
    "!=": pc.not_equal,
    "<": pc.less,
    "<=": pc.less_equal,
    ">": pc.greater,
    ">=": pc.greater_equal,
}
OPERATOR = re.compile(r"[<>=!]*[<>=]|\s(?i:in)\s")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?")


@dataclass(frozen=True)
class Condition:
    """A test of one column. As in SQL, a missing value passes no test, not even `!=`."""

    column: str
    operator: str
    values: tuple[str, ...]  # One, unless the operator is `in`.

    @classmethod
    def parse(cls, text: str, columns: Collection[str] = ()) -> "Condition":
        """Read `NAME OP VALUE`.

        Args:
            text: The condition. The values of `in` are joined by `/`.
            columns: The table's columns, if known. They settle a name such as `time in days`.

        Example:
            >>> Condition.parse("region in north/south")
            Condition(column='region', operator='in', values=('north', 'south'))
        """
        splits = _splits(text)
        known = [split for split in splits if split[0] in columns]
        column, operator, value = (known or splits or [("", "", "")])[0]
        operator = "=" if operator == "==" else operator
        if not (column and value and operator in COMPARISONS):
            raise InputError(
                f"--where {text!r} is not NAME OP VALUE, as in 'age>=18' or 'region in north/east'."
                " OP is one of =, !=, <, <=, >, >= and in."
            )
        values = value.split("/") if operator == "in" else [value]
        return cls(column, operator, tuple(_unquoted(each.strip()) for each in values))

    def holds(self, column: pa.Array) -> Array:
        """For each value, whether it passes. Raises InputError if they can't be compared."""
        if types.is_dictionary(column.type):
            used = pc.unique(column.indices).drop_null()
            passes = np.zeros(len(column.dictionary) + 1, bool)
            passes[used] = self.holds(column.dictionary.take(used))
            return passes[column.indices.fill_null(len(column.dictionary))]
        if types.is_null(column.type):
            return np.zeros(len(column), bool)
        if column.type in TEXT_TYPES and self.operator[0] in "<>":
            column = self._in_order(column.cast(pa.string()))
        passes = self._compare(self.operator, column).fill_null(False)
        present = pc.invert(column.is_null(nan_is_null=True))
        return pc.and_(passes, present).to_numpy(zero_copy_only=False)

    def may_hold(self, lows: pa.Array, highs: pa.Array) -> Array:
        """For each range of values, whether one in it could pass. A null bound is unknown."""
        if self.operator == "!=" or (self.operator[0] in "<>" and lows.type in TEXT_TYPES):
            return np.ones(len(lows), bool)  # Text is stored in alphabetical order: 10 before 9.
        if types.is_floating(lows.type):  # Some writers let NaN into the bounds, and spoil both.
            spoilt = pc.or_(pc.is_nan(lows), pc.is_nan(highs))
            lows, highs = (pc.if_else(spoilt, None, bound) for bound in (lows, highs))
        if self.operator[0] in "<>":
            possible = self._compare(self.operator, lows if self.operator[0] == "<" else highs)
        else:
            each = [replace(self, values=(value,)) for value in self.values]
            inside = (pc.and_(c._compare("<=", lows), c._compare(">=", highs)) for c in each)
            possible = reduce(pc.or_, inside)
        return possible.fill_null(True).to_numpy(zero_copy_only=False)

    def _compare(self, operator: str, column: pa.Array) -> pa.Array:
        try:
            pairs = [_comparable(column, value) for value in self.values]
            return reduce(pc.or_, (COMPARISONS[operator](*pair) for pair in pairs))
        except (ValueError, ArithmeticError, pa.ArrowException):
            raise InputError(
                f"--where can't compare column {self.column!r}, which is {column.type}, with "
                f"{'/'.join(self.values)!r}. Write values like 1234.5, 2026-01-31 or true."
            ) from None

    def _in_order(self, text: pa.Array) -> pa.Array:
        """Text as numbers or times, if the value is one, so that month 10 comes after month 9."""
        if NUMBER.fullmatch(self.values[0]):
            kind, what = pa.float64(), "a number"
        elif ISO_DATE.fullmatch(self.values[0]):
            kind, what = pa.timestamp("us"), "a date like 2026-01-31, with no time zone"
        else:
            return text
        text = pc.utf8_trim_whitespace(text)
        try:
            return pc.if_else(pc.equal(text, ""), None, text).cast(kind)
        except pa.ArrowInvalid:
            raise InputError(
                f"--where can't order column {self.column!r}: some of its text is not {what}."
            ) from None


def columns_named(where: Iterable[str]) -> set[str]:
    """The columns that these conditions may mean, before a table's columns are known."""
    return {column for text in where for column, _, _ in _splits(text)}


def _splits(text: str) -> list[tuple[str, str, str]]:
    return [
        (text[: found.start()].strip(), found[0].strip().lower(), text[found.end() :].strip())
        for found in OPERATOR.finditer(text)
    ]


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value


def _comparable(column: pa.Array, value: str) -> tuple[pa.Array, Any]:
    """The column and the value, in types that compare exactly."""
    kind = value_type(column.type)
    if types.is_integer(kind) or types.is_decimal(kind):
        number = pa.scalar(Decimal(value))
        if types.is_integer(kind) and value.isdecimal() and int(value) < 2 ** (kind.bit_width - 1):
            return column, pa.scalar(int(value), kind)
        return column, number.cast(pa.decimal256(number.type.precision, number.type.scale))
    if types.is_timestamp(kind) or types.is_date(kind):
        moment, zone = datetime.fromisoformat(value), getattr(kind, "tz", None)
        if getattr(kind, "unit", None) == "ns" and not 1678 <= moment.year < 2262:
            column = column.cast(
                pa.timestamp("us", zone), safe=False
            )  # Nanoseconds don't reach it.
        if zone is None:
            return column, pa.scalar(moment)
        if moment.tzinfo is None:
            return column, pc.assume_timezone(pa.scalar(moment), zone)
        return column, pa.scalar(moment, pa.timestamp("us", zone))
    if types.is_time(kind):
        return column, pa.scalar(time.fromisoformat(value))
    return column.cast(kind), pa.scalar(value).cast(kind)
