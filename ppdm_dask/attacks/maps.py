"""Maps that an attacker can learn from rows known on both sides."""

from collections.abc import Callable

import numpy as np

from ppdm_dask.summary import Array

Map = Callable[[Array], Array]

ROUNDING = 1e-6  # A direction this much thinner than the widest is a release's rounding to float32.


def learn_maps(before: Array, after: Array) -> list[Map]:
    same_shape = before.shape == after.shape
    return [linear_map(before, after), *([column_map(before, after)] if same_shape else [])]


def linear_map(before: Array, after: Array) -> Map:
    """Least squares, with an intercept."""
    origin, target = before.mean(axis=0), after.mean(axis=0)
    spread = np.ptp(before, axis=0)
    spread[spread == 0] = np.inf
    matrix = _least_squares((before - origin) / spread, after - target)
    matrix /= spread[:, None]
    return lambda rows: (rows - origin) @ matrix + target


def _least_squares(before: Array, after: Array) -> Array:
    """The shortest solution. On wide rows, the smaller Gram matrix is far quicker than `lstsq`."""
    is_tall = len(before) > before.shape[1]
    squares, axes = np.linalg.eigh(before.T @ before if is_tall else before @ before.T)
    real = squares > ROUNDING**2 * squares[-1]
    axes, inverse = axes[:, real], (axes[:, real] / squares[real]).T
    if is_tall:
        return np.asarray(np.linalg.multi_dot([axes, inverse, before.T, after]))
    return np.asarray(np.linalg.multi_dot([before.T, axes, inverse, after]))


def column_map(before: Array, after: Array) -> Map:
    """For each column, lines between the known points: this learns any monotone map, and more."""
    order = before.argsort(axis=0)
    xs, ys = (np.take_along_axis(side, order, axis=0).T for side in (before, after))
    return lambda rows: np.array(list(map(np.interp, rows.T, xs, ys))).T
