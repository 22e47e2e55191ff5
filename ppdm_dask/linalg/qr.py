"""Tall-skinny QR: the small factor R has the singular values and vectors of all the rows."""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.linalg.gram import Gram
from ppdm_dask.summary import Array, merge, slabs


@dataclass(frozen=True, repr=False)
class RFactor:
    """R of the centred rows, with their count and mean. Centring spares huge offsets.

    Two factors, stacked, have the same R as their rows do (TSQR: Demmel, Grigori, Hoemmen and
    Langou, 2012). One more row accounts for the gap between their means.
    """

    count: int
    mean: Array
    r: Array

    takes_whole_blocks = True

    @classmethod
    def of(cls, block: Array) -> "RFactor":
        pieces = (block[rows] for rows in slabs(*block.shape))
        return cls.from_gram(Gram.of(block)) or merge(map(_by_householder, pieces))

    @classmethod
    def from_gram(cls, gram: Gram, negligible: float = 0.0) -> "RFactor | None":
        """CholeskyQR, which is several times quicker. None where it would be inaccurate."""
        r = gram.root(negligible)
        return None if r is None else cls(gram.count, gram.mean, r)

    def __add__(self, other: "RFactor") -> "RFactor":
        count, gap = self.count + other.count, other.mean - self.mean
        between = gap * np.sqrt(self.count * other.count / count)
        r = _householder(np.vstack([self.r, other.r, between]))
        return RFactor(count, self.mean + gap * (other.count / count), r)

    def svd(self, centred: bool = False) -> tuple[Array, Array]:
        """All m singular values, and V transposed with each row's largest entry positive."""
        width = len(self.mean)
        stack = self.r if centred else np.vstack([self.r, np.sqrt(self.count) * self.mean])
        _, values, vt = np.linalg.svd(stack)
        values = np.pad(values, (0, width - len(values)))
        # Rounding would choose among the bases of the null space, so a fixed matrix does.
        null = vt[numerical_rank(values) :]
        generic = np.random.default_rng(0).standard_normal(null.T.shape)
        null[:] = np.linalg.qr(null @ generic)[0].T @ null
        # Entries that differ only by rounding count as tied, and the first of them decides.
        largest = np.argmax(np.abs(vt) > np.abs(vt).max(axis=1, keepdims=True) - 1e-9, axis=1)
        signs = np.sign(vt[np.arange(width), largest])
        return values, vt * signs[:, None]


def numerical_rank(singular_values: Array) -> int:
    return int((singular_values > singular_values[0] * 1e-12).sum())


def _by_householder(slab: Array) -> RFactor:
    slab = np.asfortranarray(slab)
    mean = slab.mean(axis=0)
    return RFactor(len(slab), mean, _householder(slab - mean))


def _householder(block: Array) -> Array:
    return np.asarray(np.linalg.qr(block, mode="r"))
