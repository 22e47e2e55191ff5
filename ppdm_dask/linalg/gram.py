"""The Gram matrix of centred rows: the quickest way to R, where it is accurate enough."""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.summary import Array

SAFE_FOR_CHOLESKY = 1e3  # Squaring this condition number still leaves ten good digits.
NEAR_ORIGIN = 4  # A mean of this many standard deviations cancels about one digit of sixteen.


@dataclass(frozen=True, repr=False)
class Gram:
    """Two add up as variances do, with a term for the gap between means (Chan et al., 1979)."""

    count: int
    origin: Array  # Near the rows. A mean of 1e12 would have too few digits left for the gaps.
    offset: Array  # From there to their mean.
    products: Array

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, block: Array) -> "Gram":
        """Shifted by the mean of a few rows, the rest of the mean can come off the products."""
        few = block[:: len(block) // 32 + 1] - block[0]  # So that a constant becomes exactly 0.
        origin = block[0] + few.mean(axis=0)
        if is_near_origin(2 * origin, few.std(axis=0)):
            origin[:] = 0
        gram = cls._around(origin, block)
        is_accurate = is_near_origin(gram.offset, np.sqrt(gram.products.diagonal() / gram.count))
        return gram if is_accurate else cls._around(gram.mean, block)

    @classmethod
    def _around(cls, origin: Array, block: Array) -> "Gram":
        count, rows = len(block), block - origin if origin.any() else block
        offset = np.ones(count) @ rows / count
        products = rows.T @ rows
        products -= np.outer(offset, count * offset)
        return cls(count, origin, offset, products)

    @np.errstate(over="ignore", invalid="ignore")
    def __add__(self, other: "Gram") -> "Gram":
        count, share = self.count + other.count, other.count / (self.count + other.count)
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        products = np.outer(gap, gap * (self.count * share))
        products += self.products
        products += other.products
        return Gram(count, self.origin, self.offset + gap * share, products)

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    @np.errstate(invalid="ignore")
    def cholesky(self) -> Array | None:
        """R, or None if the columns are so near dependent that squaring them has lost it."""
        norms = np.sqrt(self.products.diagonal())
        if not np.all((norms > 1e-100) & (norms < 1e100)):
            return None
        spectrum = np.linalg.eigvalsh(self.products / np.outer(norms, norms))
        if spectrum[0] * SAFE_FOR_CHOLESKY**2 <= spectrum[-1]:
            return None
        return np.linalg.cholesky(self.products, upper=True)


def is_near_origin(mean: Array, deviation: Array) -> bool:
    """Whether the mean may be taken off after a product, which spares a centred copy."""
    return bool(np.all(np.abs(mean) <= NEAR_ORIGIN * deviation))
