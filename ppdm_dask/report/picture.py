"""The clusters before and after, as counts on a coarse grid, so that no row is in the report."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppdm_dask.measures.agreement import matching
from ppdm_dask.measures.quality import Judged, Preview
from ppdm_dask.summary import Array

ROWS = 5_000
FEWEST_ROWS_SHOWN = 5


class Patch(NamedTuple):
    x: int
    y: int
    cluster: int
    rows: int


@dataclass(frozen=True)
class Picture:
    before: list[Patch]
    after: list[Patch]

    @classmethod
    def of(cls, preview: Preview, judged: Judged) -> "Picture":
        original, rows = (
            preview.original,
            preview.released if preview.drawn is None else preview.drawn,
        )
        some, theirs = (slice(None, None, -(-len(each) // ROWS)) for each in (original, rows))
        if preview.drawn is None:
            first, second = _plane(original[some]), _plane(rows[theirs])
            # A turn or a flip of the page changes no cluster, and lets the eye compare the two.
            u, _, vt = np.linalg.svd(second.T @ first)
            second = second @ u @ vt
        else:
            both = _plane(np.vstack([original[some], rows[theirs]]))
            first, second = np.split(both, [len(original[some])])
        before, after = judged.before, judged.of_released
        colours = np.arange(after.max() + 2) + before.max() + 1
        ours, matched = matching(before, judged.after)
        colours[matched] = ours
        return cls(_patches(first, before[some]), _patches(second, colours[after[theirs]]))


def _plane(points: Array) -> Array:
    """The rows on their two principal axes."""
    centred = points - points.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    return np.pad(centred @ axes, [(0, 0), (0, 2 - axes.shape[1])])


def _patches(points: Array, labels: Array) -> list[Patch]:
    low, high = np.quantile(points, [0.005, 0.995], axis=0)
    step = (high - low).max() / np.clip(np.sqrt(len(points)) / 2, 6, 32) or 1.0
    cells = np.column_stack([np.round(points / step).clip(-1e18, 1e18).astype(np.int64), labels])
    cells, counts = np.unique(cells, axis=0, return_counts=True)
    return [
        Patch(x, y, cluster, rows)
        for (x, y, cluster), rows in zip(cells.tolist(), counts.tolist(), strict=True)
        if rows >= FEWEST_ROWS_SHOWN
    ]
