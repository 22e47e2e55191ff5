"""Tall-skinny QR: the small factor R has the singular values and vectors of all the rows."""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.summary import Array, merge, slabs

SAFE_FOR_CHOLESKY = 1e3  # Squaring this condition number still leaves ten good digits.
NEAR_ORIGIN = 4  # A mean of this many standard deviations cancels about one digit of sixteen.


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
        return _by_cholesky(block) or merge(
            _by_householder(np.asfortranarray(block[rows])) for rows in slabs(*block.shape)
        )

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


def is_near_origin(mean: Array, deviation: Array) -> bool:
    """Whether the mean may be taken off after a product, which spares a centred copy."""
    return bool(np.all(np.abs(mean) <= NEAR_ORIGIN * deviation))


@np.errstate(over="ignore", invalid="ignore")
def _by_cholesky(block: Array) -> RFactor | None:
    """From the Gram matrix (CholeskyQR), in one pass; None where that would be inaccurate.

    The rows are shifted by the mean of a few of them, if that is far from the origin. What is left
    of the mean is then small enough to take off the Gram matrix afterwards.
    """
    count, few = len(block), block[:: len(block) // 64 + 1]
    if count <= block.shape[1]:
        return None
    shift = few.mean(axis=0)
    pieces = (block[rows] for rows in slabs(*block.shape))
    if is_near_origin(2 * shift, few.std(axis=0)):
        shift[:] = 0
    else:
        pieces = (piece - shift for piece in pieces)
    total, raw = merge((np.ones(len(piece)) @ piece, piece.T @ piece) for piece in pieces)
    rest = total / count
    gram = raw - count * np.outer(rest, rest)
    if is_near_origin(rest, np.sqrt(gram.diagonal() / count)) and _is_safe(gram, raw):
        return RFactor(count, shift + rest, np.linalg.cholesky(gram, upper=True))
    return None


def _is_safe(gram: Array, source: Array) -> bool:
    """Whether `gram` stands well clear of the rounding in `source`, from which it was derived."""
    norms = np.sqrt(source.diagonal())
    if not np.all((norms > 1e-100) & (norms < 1e100)):
        return False
    scale = np.outer(norms, norms)
    spectrum = np.linalg.eigvalsh(gram / scale)
    largest = spectrum[-1] + np.trace((source - gram) / scale)
    return bool(spectrum[0] * SAFE_FOR_CHOLESKY**2 > largest)


def _by_householder(slab: Array) -> RFactor:
    mean = slab.mean(axis=0)
    return RFactor(len(slab), mean, _householder(slab - mean))


def _householder(block: Array) -> Array:
    return np.asarray(np.linalg.qr(block, mode="r"))
