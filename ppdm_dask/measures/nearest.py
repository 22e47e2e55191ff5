"""From an analyst's labels for drawn rows to a label for anyone.

Each label is summarised by a few prototypes, and a person takes the nearest one's label. One mean
for each label reproduces k-means exactly; rings and moons need more. Drawn rows in regions with no
labelled rows are one more class, so that labels for one segment don't spread to everyone.
"""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.linalg.geometry import nearest, some_rows, squared_distances
from ppdm_dask.linalg.kmeans import kmeans
from ppdm_dask.summary import Array, slabs

UNLABELLED = -1
PROTOTYPES = (1, 4, 16, 64)  # For each label.
MOST_PROTOTYPES = 512
MOST_DRAWN = 4_000


@dataclass(frozen=True)
class Labeller:
    """Call it with encoded rows, for each one's label or -1."""

    origin: Array
    prototypes: Array
    handicaps: Array  # Added to the squared distance from each prototype.
    labels: Array

    def __call__(self, points: Array) -> Array:
        labels = np.empty(len(points), self.labels.dtype)
        for rows in slabs(len(points), 4):
            centred = (points[rows] - self.origin).astype(np.float32, copy=False)
            labels[rows] = self.labels[nearest(centred, self.prototypes, self.handicaps)]
        return labels


def fit_labeller(
    labelled: Array,
    labels: Array,
    drawn: Array,
    rng: np.random.Generator,
    counts: Array | None = None,
) -> Labeller:
    """The simplest labeller that reproduces `labels`, which are codes from 0 for `labelled` rows.

    `drawn` is a uniform sample of all drawn rows. If `labelled` holds only some of each label's
    rows, `counts` says how many each has in all.
    """
    origin = drawn.mean(axis=0, dtype=np.float64).astype(np.float32)
    points = (labelled - origin).astype(np.float32)
    drawn = (drawn[some_rows(len(drawn), MOST_DRAWN, rng)] - origin).astype(np.float32)
    bare = drawn[_far_from_labels(points, labels, drawn)]
    names = np.unique(labels)
    classes = [points[labels == name] for name in names]
    best, best_score = None, -1.0
    for each in PROTOTYPES:
        if best and each * len(names) > MOST_PROTOTYPES:
            break
        parts = [_prototypes(rows, each, rng) for rows in classes]
        owners = np.repeat(names, [len(part) for part in parts])
        if len(bare):
            parts.append(_prototypes(bare, max(each, 16), rng))
            owners = np.append(owners, [UNLABELLED] * len(parts[-1]))
        labeller = Labeller(
            origin, np.vstack(parts), np.zeros(len(owners)), owners.astype(np.int32)
        )
        score = float(np.mean(labeller(labelled) == labels))
        if score > best_score + 0.01:
            best, best_score = labeller, score
        if score > 0.99:
            break
    assert best
    return best


def _prototypes(rows: Array, count: int, rng: np.random.Generator) -> Array:
    count = min(count, len(rows) // 4)
    return kmeans(rows, count, rng, starts=1) if count > 1 else rows.mean(axis=0, keepdims=True)


def _far_from_labels(points: Array, labels: Array, drawn: Array) -> Array:
    closest = nearest(drawn, points)
    gaps = ((drawn - points[closest]) ** 2).sum(axis=1)
    nearer = (squared_distances(drawn, drawn) < gaps[:, None]).sum(axis=1)
    ratio = np.bincount(labels[closest], minlength=labels.max() + 1) / np.maximum(
        np.bincount(labels), 1
    )
    far = nearer > 8 + 6 * np.minimum(ratio, 3)[labels[closest]]
    return far if far.mean() > 0.01 else np.zeros_like(far)
