"""A noisy mixture, and rows drawn from it. Nothing here sees a person."""

import base64
import zlib
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ppdm_dask.keys.secret import Secret
from ppdm_dask.privacy.layout import Layout, Span
from ppdm_dask.privacy.queries import onto_simplex
from ppdm_dask.summary import Array

LEVELS = 2**16


class Drawn(NamedTuple):
    values: Array  # float32, column-major.
    groups: Array
    kept: list[Array]  # Each kept column's codes.


@dataclass(frozen=True)
class Mixture:
    """Groups, each with a Gaussian for the numbers and shares for each category and kept column.

    A group's numbers are `centre + deviation * (normal @ factor + normal * unique)`. A narrow
    table has a full factor for each group; a wide one has one of low rank for all, and `unique`.
    """

    layout: Layout
    sizes: Array  # Noisy people, for each group.
    centres: Array  # Groups by numbers.
    deviations: Array  # Groups by numbers.
    factors: Array  # Groups (or 1) by rank by numbers.
    unique: Array  # For each number, or empty.
    categories: list[Array]  # Groups by values.
    kept: list[Array]  # Groups by values.

    @property
    def CHUNK_ROWS(self) -> int:
        """The most rows that one call of `draw` gives."""
        return min(2**16, 2**23 >> self.layout.width.bit_length())

    @property
    def mean(self) -> Array:
        """Of each encoded column."""
        weights = self.sizes / self.sizes.sum()
        mean = np.empty(self.layout.width)
        mean[self.layout.numbers] = weights @ self.centres
        for span, shares in zip(self.layout.categories, self.categories, strict=True):
            mean[span.columns] = span.points @ (weights @ shares)
        return mean

    def draw(self, seed: bytes, chunk: int, rows: int) -> Drawn:
        """The first `rows` independent rows of a chunk.

        They come from a generator's raw bits, which NumPy keeps the same in every version. Only
        the last bits of a number may depend on `rows`, or on the machine.
        """
        if rows > self.CHUNK_ROWS:
            raise ValueError(f"A chunk has at most {self.CHUNK_ROWS:,} rows.")
        secret, layout = Secret(seed).derive("chunk", int(chunk)), self.layout
        weights = self.sizes[None] / self.sizes.sum(dtype=np.float64)
        groups = _choose(weights, np.zeros(rows, np.intp), secret.derive("groups"))
        values = np.empty((rows, layout.width), np.float32, order="F")
        numbers, columns = self._numbers(groups, secret), layout.numbers
        for start in range(0, rows, 512):  # Transposing is quickest within the cache.
            values.T[columns, start : start + 512] = numbers[start : start + 512].T
        if layout.low is not None and layout.high is not None:
            for column in columns:
                bounds = float(layout.low[column]), float(layout.high[column])
                np.clip(values[:, column], *bounds, out=values[:, column])
        for span in layout.shares:
            corners = np.vstack([span.points, np.ones(span.points.shape[1])])
            parts = np.c_[values[:, span.columns], np.ones(rows)] @ np.linalg.pinv(corners).T
            values[:, span.columns] = onto_simplex(parts) @ span.points.T
        for i, (span, shares) in enumerate(zip(layout.categories, self.categories, strict=True)):
            codes = _choose(shares, groups, secret.derive("category", i))
            span.points.astype(np.float32).take(codes, 1, values.T[span.columns], "clip")
        kept = [_choose(s, groups, secret.derive("kept", i)) for i, s in enumerate(self.kept)]
        return Drawn(values, groups, kept)

    def _numbers(self, groups: Array, secret: Secret) -> Array:
        rows, rank = len(groups), self.factors.shape[1]
        factors = self.factors.astype(np.float32)
        levels = _levels(secret.derive("factors"), rows, rank)
        if len(self.unique) or not rank:
            numbers = _normal(_levels(secret.derive("unique"), rows, len(self.unique)))
            numbers *= self.unique
            numbers += _normal(levels) @ factors[0]
            numbers *= self.deviations[groups]
            numbers += self.centres[groups]
            return numbers
        order = groups.astype(np.min_scalar_type(len(self.sizes))).argsort(kind="stable")
        edges = np.bincount(groups, minlength=len(self.sizes)).cumsum()[:-1]
        numbers = np.empty((rows, rank), np.float32)
        pieces = zip(np.split(levels.take(order, 0), edges), np.split(numbers, edges), strict=True)
        for group, (own, out) in enumerate(pieces):
            np.matmul(_normal(own), factors[group] * self.deviations[group], out=out)
            out += self.centres[group]
        places = np.empty(rows, np.intp)
        places[order] = np.arange(rows)
        return numbers.take(places, 0)

    def state(self) -> dict[str, Any]:
        """For JSON. `restore` gives back a mixture that draws the same rows."""
        layout = self.layout
        return {
            "width": layout.width,
            "category_spans": [[span.start, _pack(span.points)] for span in layout.categories],
            "share_spans": [[span.start, _pack(span.points)] for span in layout.shares],
            "bounds": [_pack(bound) for bound in (layout.low, layout.high) if bound is not None],
            **{name: _pack(getattr(self, name)) for name in _ARRAYS},
            "categories": [_pack(shares) for shares in self.categories],
            "kept": [_pack(shares) for shares in self.kept],
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Mixture":
        categories, shares = (
            [Span(start, _unpack(points)) for start, points in state[name]]
            for name in ("category_spans", "share_spans")
        )
        return cls(
            Layout(state["width"], categories, shares, *map(_unpack, state["bounds"])),
            **{name: _unpack(state[name]) for name in _ARRAYS},
            categories=[_unpack(shares) for shares in state["categories"]],
            kept=[_unpack(shares) for shares in state["kept"]],
        )


_ARRAYS = ("sizes", "centres", "deviations", "factors", "unique")


def _pack(array: Array) -> list[Any]:
    data = base64.b64encode(zlib.compress(array.tobytes())).decode()
    return [array.dtype.str, list(array.shape), data]


def _unpack(packed: list[Any]) -> Array:
    dtype, shape, data = packed
    return np.frombuffer(zlib.decompress(base64.b64decode(data)), dtype).reshape(shape)


def _bits(secret: Secret, count: int, dtype: str) -> Array:
    words = -(-count * np.dtype(dtype).itemsize // 8)
    raw = np.random.SFC64(int.from_bytes(secret.value)).random_raw(words)
    return raw.astype("<u8", copy=False).view(dtype)[:count]


def _levels(secret: Secret, rows: int, width: int) -> Array:
    return _bits(secret, rows * width, "<u2").reshape(rows, width)


def _normal(levels: Array) -> Array:
    return _quantiles().take(levels, mode="wrap")


@cache
def _quantiles() -> Array:
    quantile = NormalDist().inv_cdf
    return np.array([quantile((level + 0.5) / LEVELS) for level in range(LEVELS)], np.float32)


def _choose(shares: Array, groups: Array, secret: Secret) -> Array:
    """For each row, a value drawn with its group's shares."""
    count, values = shares.shape
    totals = shares.cumsum(axis=1, dtype=np.float64)
    edges = np.rint((totals / totals[:, -1:] + np.arange(count)[:, None]) * 2**32).astype(np.int64)
    lots = (groups << 32) + _bits(secret, len(groups), "<u4")
    # Most lots are settled by their leading bits, which is far quicker than searching for each.
    shift = min(20 + (count - 1).bit_length(), 26)
    guide = edges.ravel().searchsorted(np.arange((count << 32 - shift) + 1) << shift, side="right")
    places = np.where(guide[:-1] == guide[1:], guide[:-1], -1).take(lots >> shift)
    unsettled = np.flatnonzero(places < 0)
    places[unsettled] = edges.ravel().searchsorted(lots[unsettled], side="right")
    return np.asarray(places - groups * values)
