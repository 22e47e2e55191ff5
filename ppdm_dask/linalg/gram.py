"""The Gram matrix of centred rows: the quickest way to R, where it is accurate enough."""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.summary import Array, merge, slabs

SAFE_TO_SQUARE = 1e3  # Squaring this condition number still leaves ten good digits.
NEAR_ORIGIN = 4  # A mean of this many standard deviations cancels about one digit of sixteen.


@dataclass(frozen=True, repr=False)
class Gram:
    """Two add up as variances do, with a term for the gap between means (Chan et al., 1979)."""

    count: int
    origin: Array  # Near the rows. A mean of 1e12 would have too few digits left for the gaps.
    offset: Array  # From there to their mean.
    products: Array

    takes_whole_blocks = True

    @classmethod
    def of(cls, block: Array) -> "Gram":
        return merge(cls._of_slab(block[rows]) for rows in slabs(*block.shape))

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def _of_slab(cls, block: Array) -> "Gram":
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

    def rescaled(self, shift: Array, scale: Array) -> "Gram":
        """Of (x - shift) / scale."""
        products = self.products / scale / scale[:, None]
        return Gram(self.count, (self.origin - shift) / scale, self.offset / scale, products)

    @np.errstate(invalid="ignore")
    def root(self, negligible: float = 0.0) -> Array | None:
        """R with R'R equal to the products; None if some direction is too thin to survive squaring.

        Directions thinner than `negligible` times the widest count as having no width at all.
        """
        norms = np.sqrt(self.products.diagonal())
        units = np.where(norms == 0, 1, norms)
        if not np.all((units > 1e-100) & (units < 1e100)):
            return None
        correlations = self.products / np.outer(units, units)
        squares, axes = (
            np.linalg.eigh(correlations) if negligible else (np.linalg.eigvalsh(correlations), None)
        )
        is_safe = squares * SAFE_TO_SQUARE**2 > squares[-1]
        if is_safe.all():
            return np.linalg.cholesky(self.products, upper=True)
        if axes is None or np.any(np.abs(squares[~is_safe]) >= negligible**2 * squares[-1]):
            return None
        return np.asarray((axes[:, is_safe] * np.sqrt(squares[is_safe])).T * norms)


def is_near_origin(mean: Array, deviation: Array) -> bool:
    """Whether the mean may be taken off after a product, which spares a centred copy."""
    return bool(np.all(np.abs(mean) <= NEAR_ORIGIN * deviation))
