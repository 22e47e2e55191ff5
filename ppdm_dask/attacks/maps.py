"""Maps that an attacker can learn from rows known on both sides."""

from collections.abc import Callable

import numpy as np

from ppdm_dask.summary import Array

Map = Callable[[Array], Array]


def learn_maps(before: Array, after: Array) -> list[Map]:
    same_shape = before.shape == after.shape
    return [linear_map(before, after), *([column_map(before, after)] if same_shape else [])]


def linear_map(before: Array, after: Array) -> Map:
    """Least squares, with an intercept."""
    origin, target = before.mean(axis=0), after.mean(axis=0)
    spread = np.ptp(before, axis=0)
    spread[spread == 0] = np.inf
    # Below this cut-off lies only the rounding of a release to float32.
    matrix = np.linalg.lstsq((before - origin) / spread, after - target, rcond=1e-6)[0]
    matrix /= spread[:, None]
    return lambda rows: (rows - origin) @ matrix + target


def column_map(before: Array, after: Array) -> Map:
    """For each column, lines between the known points: this learns any monotone map, and more."""
    order = before.argsort(axis=0)
    xs, ys = (np.take_along_axis(side, order, axis=0).T for side in (before, after))
    return lambda rows: np.array(list(map(np.interp, rows.T, xs, ys))).T
