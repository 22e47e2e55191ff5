"""Where everyone lies, how widely, and along which axes. A later batch may have moved anywhere."""

import math

import numpy as np

from ppdm_dask.linalg.geometry import squared_norms
from ppdm_dask.privacy.accountant import Accountant
from ppdm_dask.privacy.queries import denoised, noisy_counts, noisy_products, noisy_sums
from ppdm_dask.summary import Array

RADII = 2.0 ** np.arange(-20, 41)
MOST_STEPS = 8
MOST_AXES = 24
CLIP = 1.2  # Radii.


def locate(points: Array, people: float, accountant: Accountant) -> tuple[Array, float]:
    """A centre, and people's usual distance from it. It steps from the origin until it settles."""
    centre = np.zeros(points.shape[1], np.float32)
    enough = max((16 * accountant.deviation(1, 1) / people) ** 2, 0.003)
    for _ in range(MOST_STEPS):
        share = min(enough, accountant.remaining / 12)
        offsets = points - centre
        rings = RADII[:-1].searchsorted(np.sqrt(squared_norms(offsets)))
        [counts], sigma = noisy_counts("distances", [rings], [len(RADII)], accountant, share)
        radius = _usual_distance(counts, sigma)
        [total], sigma = noisy_sums("centre", offsets / (CLIP * radius), accountant, share)
        step, noise = total * CLIP / people, len(total) * (sigma * CLIP / people) ** 2
        moved = max(step @ step - noise, 0)
        centre = centre + (radius * step * moved / (moved + noise)).astype(np.float32)
        if moved < 0.4 + noise:
            break
    return centre, radius


def _usual_distance(counts: Array, sigma: float) -> float:
    """The mean over the rings around the fullest, with rings far from z-scores' held in doubt."""
    doubt = np.minimum(np.abs(np.log2(RADII / 4)) / 3, 2)
    peak = np.convolve(counts - sigma * doubt, [0.7, 1, 0.7], "same").argmax()
    near = np.abs(np.arange(len(RADII)) - peak) <= 1
    full = counts > max(4.5 * sigma, counts[peak] / 10)
    return 0.75 * float(np.average(RADII, weights=np.maximum(counts, 1) * (near | full)))


def find_axes(
    offsets: Array, people: float, accountant: Accountant, share: float
) -> tuple[Array, Array, float]:
    """For rows of usual length 1: the leading principal axes, their variances, and the rest's."""
    [products], sigma = noisy_products("axes", offsets / CLIP, accountant, share)
    variances, axes = denoised(products, sigma)
    rest = max(variances[:-MOST_AXES].sum(), 0)
    variances = np.maximum(variances[-MOST_AXES:], sigma * math.sqrt(len(axes)) / 2)
    unit = CLIP**2 / people
    return axes[:, -MOST_AXES:].astype(np.float32), variances * unit, rest * unit
