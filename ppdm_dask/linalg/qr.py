"""Tall-skinny QR: the small factor R has the singular values and vectors of all the rows."""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.summary import Array

SAFE_FOR_CHOLESKY = 1e3  # Squaring this condition number still leaves ten good digits.


@dataclass(frozen=True, repr=False)
class RFactor:
    """R of the centred rows, with their count and mean. Centring spares huge offsets."""

    count: int
    mean: Array
    r: Array

    @classmethod
    def of(cls, block: Array) -> "RFactor":
        mean = block.mean(axis=0)
        return cls(len(block), mean, _r_factor(block - mean))

    def __add__(self, other: "RFactor") -> "RFactor":
        count, gap = self.count + other.count, other.mean - self.mean
        between = gap * np.sqrt(self.count * other.count / count)
        r = _householder(np.vstack([self.r, other.r, between]))
        return RFactor(count, self.mean + gap * (other.count / count), r)

    def rescaled(self, shift: Array, scale: Array) -> "RFactor":
        """The factor of (x - shift) / scale."""
        return RFactor(self.count, (self.mean - shift) / scale, self.r / scale)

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


def _r_factor(block: Array) -> Array:
    """Cholesky of the Gram matrix where that is accurate, and Householder elsewhere."""
    gram = block.T @ block
    norms = np.sqrt(gram.diagonal())
    if len(block) > len(gram) and np.all((norms > 1e-100) & (norms < 1e100)):
        spectrum = np.linalg.eigvalsh(gram / np.outer(norms, norms))
        if spectrum[0] * SAFE_FOR_CHOLESKY**2 > spectrum[-1]:
            return np.linalg.cholesky(gram, upper=True)
    return _householder(block)


def _householder(block: Array) -> Array:
    return np.asarray(np.linalg.qr(block, mode="r"))
