"""A mixture of groups, and rows drawn from it. Ledgers store it, so the draws must not change."""

from dataclasses import dataclass
from functools import cache, cached_property
from statistics import NormalDist

import numpy as np

from ppdm_dask.keys.secret import Secret
from ppdm_dask.summary import Array

QUANTILES = 2**16


@dataclass(frozen=True)
class Mixture:
    """A group's numbers are `centre + deviation * (normal @ factor + normal * unique)`.

    A narrow table has a full factor for each group. A wide one has one of low rank for all, and
    `unique`. Draws come from a generator's raw bits, which NumPy keeps the same in every version.
    Only the last bits of a number may depend on the machine.
    """

    sizes: Array  # Noisy people, for each group.
    centres: Array  # Groups by numbers.
    deviations: Array  # Groups by numbers.
    factors: Array  # Groups (or 1) by rank by numbers.
    unique: Array  # For each number, or empty.

    def groups(self, rows: int, secret: Secret) -> Array:
        weights = self.sizes[None] / self.sizes.sum(dtype=np.float64)
        return choose(weights, np.zeros(rows, np.intp), secret.derive("groups"))

    def numbers(self, groups: Array, secret: Secret) -> Array:
        """Rows by numbers. Each group's take one product, and are then put back in order."""
        rows, rank = len(groups), self.factors.shape[1]
        if not self.centres.size:
            return np.empty((rows, 0), np.float32)
        lots = _lots(secret.derive("factors"), rows, rank)
        unique = _lots(secret.derive("unique"), rows, len(self.unique))
        order = groups.astype(np.min_scalar_type(len(self.sizes))).argsort(kind="stable")
        pieces = []
        for group, own in enumerate(np.split(order, np.bincount(groups).cumsum()[:-1])):
            piece = _normal(lots.take(own, axis=0)) @ self._matrices[group]
            if len(self.unique):
                piece += _normal(unique.take(own, axis=0)) * (self.unique * self.deviations[group])
            pieces.append(piece + self.centres[group].astype(np.float32))
        places = np.empty_like(order)
        places[order] = np.arange(rows)
        return np.concatenate(pieces).take(places, axis=0)

    @cached_property
    def _matrices(self) -> Array:
        return np.asarray(self.factors.astype(np.float32) * self.deviations[:, None], np.float32)


def chunk_rows(columns: int) -> int:
    """Rows are drawn in chunks of this many, each with a secret of its own."""
    return min(2**16, 2**23 >> columns.bit_length())


def random_bits(secret: Secret, count: int, dtype: str) -> Array:
    words = -(-count * np.dtype(dtype).itemsize // 8)
    raw = np.random.SFC64(int.from_bytes(secret.value)).random_raw(words)
    return raw.astype("<u8", copy=False).view(dtype)[:count]


def _lots(secret: Secret, rows: int, width: int) -> Array:
    return random_bits(secret, rows * width, "<u2").reshape(rows, width)


def _normal(lots: Array) -> Array:
    return _quantiles().take(lots)


@cache
def _quantiles() -> Array:
    ranks = (np.arange(QUANTILES) + 0.5) / QUANTILES
    return np.fromiter(map(NormalDist().inv_cdf, ranks.tolist()), np.float32)


def choose(shares: Array, groups: Array, secret: Secret) -> Array:
    """For each row, a value drawn with its group's shares."""
    count, values = shares.shape
    totals = shares.cumsum(axis=1, dtype=np.float64)
    edges = np.rint((totals / totals[:, -1:] + np.arange(count)[:, None]) * 2**32).astype(np.int64)
    lots = groups * np.int64(2**32) + random_bits(secret, len(groups), "<u4")
    # Most lots are settled by their leading bits, which is far quicker than searching for each.
    shift = 32 - max(len(groups) // count // 16, 1).bit_length()
    guide = edges.ravel().searchsorted(np.arange((count << 32 - shift) + 1) << shift, side="right")
    places = np.where(guide[:-1] == guide[1:], guide[:-1], -1).take(lots >> shift)
    unsettled = np.flatnonzero(places < 0)
    places[unsettled] = edges.ravel().searchsorted(lots[unsettled], side="right")
    return (places - groups * np.intp(values)).astype(np.int16)
