"""A noisy mixture, and rows drawn from it. Nothing here sees a person."""

import base64
import zlib
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ppdm_dask.keys.secret import Secret
from ppdm_dask.privacy.layout import Layout, Span
from ppdm_dask.privacy.queries import onto_simplex
from ppdm_dask.summary import Array, slabs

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
        values = numbers = self._numbers(groups, secret).T
        if layout.low is not None and layout.high is not None:
            with np.errstate(over="ignore"):
                bounds = np.array([layout.low, layout.high], np.float32)[:, layout.numbers]
            np.clip(numbers, *bounds, out=numbers)
        if numbers.shape[1] < layout.width:
            values = np.empty((rows, layout.width), np.float32, order="F")
            values.T[layout.numbers] = numbers.T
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
        """Numbers by rows."""
        levels = _levels(secret.derive("factors"), len(groups), self.factors.shape[1])
        if len(self.unique) or not levels.size:
            unique = _levels(secret.derive("unique"), len(groups), len(self.unique))
            return self._with_one_factor(groups, levels, unique)
        return self._with_own_factors(groups, levels)

    def _with_one_factor(self, groups: Array, levels: Array, unique: Array) -> Array:
        factor = self.factors[0].astype(np.float32)
        numbers = np.empty(unique.shape[::-1], np.float32)
        for rows in slabs(len(groups), len(self.unique), fewest=1):
            some = _normal(unique[rows])
            some *= self.unique
            some += _normal(levels[rows]) @ factor
            some *= self.deviations[groups[rows]]
            some += self.centres[groups[rows]]
            numbers[:, rows] = some.T
        return numbers

    def _with_own_factors(self, groups: Array, levels: Array) -> Array:
        """Sorted by group, the rows take one product for each, and are then put back."""
        order = groups.astype(np.min_scalar_type(len(self.sizes))).argsort(kind="stable")
        sizes = np.bincount(groups, minlength=len(self.sizes))
        normal, numbers = _normal(levels.take(order, 0)).T, np.empty(levels.shape[::-1], np.float32)
        for matrix, end, size in zip(self._matrices, sizes.cumsum(), sizes, strict=True):
            np.matmul(matrix, normal[:, end - size : end], out=numbers[:, end - size : end])
        numbers += self.centres.T.repeat(sizes, axis=1)
        places = np.empty(len(order), np.intp)
        places[order] = np.arange(len(order))
        return numbers.take(places, axis=1, mode="wrap")

    @cached_property
    def _matrices(self) -> Array:
        return np.asarray((self.factors.astype(np.float32) * self.deviations[:, None]).mT)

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
    normal = np.empty(levels.shape, np.float32)
    for rows in slabs(len(levels), 4 * levels.shape[1], 1):  # Each level becomes an 8-byte index.
        _quantiles().take(levels[rows], out=normal[rows], mode="wrap")
    return normal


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
