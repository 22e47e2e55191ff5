"""From an analyst's labels for drawn rows to a label for anyone.

Each label is summarised by a few prototypes, and a person takes the nearest one's label. One mean
for each label reproduces k-means; rings and moons need more. Drawn rows in regions that have no
labelled rows are one more class, so that one segment's labels don't spread to everyone.
"""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.linalg.geometry import nearest, some_rows, squared_distances
from ppdm_dask.linalg.kmeans import kmeans
from ppdm_dask.summary import Array, slabs

UNLABELLED = -1
PROTOTYPES = (1, 4, 16, 64)  # For each label.
BLANKS = (2, 4, 8, 16, 64)  # Prototypes, for all the regions with no label.
MOST_PROTOTYPES = 1024
MOST_COMPARED = 3_000  # Rows, wherever each is compared with every other.
MOST_JUDGED = 10_000
BETTER = 0.005  # What more prototypes must add to the score.


@dataclass(frozen=True)
class Labeller:
    """Call it with encoded rows, for each one's label or -1."""

    origin: Array
    prototypes: Array
    labels: Array
    handicaps: Array | float = 0.0  # Added to the squared distance from each prototype.

    def __call__(self, points: Array) -> Array:
        labels = np.empty(len(points), self.labels.dtype)
        for rows in slabs(*points.shape):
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

    >>> rng = np.random.default_rng(0)
    >>> drawn = rng.normal(np.repeat([0, 10, 20], 500))[:, None]
    >>> labeller = fit_labeller(drawn[:1000], np.repeat([0, 1], 500), drawn, rng)
    >>> labeller(np.array([[1.0], [9.0], [21.0]])).tolist()
    [0, 1, -1]
    """
    is_whole = labelled is drawn  # Then there is no need to look for rows without a label.
    origin = drawn.mean(axis=0, dtype=np.float64).astype(np.float32)
    points = (labelled - origin).astype(np.float32)
    drawn = (drawn[some_rows(len(drawn), MOST_COMPARED, rng)] - origin).astype(np.float32)
    given = np.bincount(labels)
    names = np.flatnonzero(given).astype(np.int32)
    shuffled = rng.permutation(len(points))
    points, labels = points[shuffled], labels[shuffled]
    some = slice(MOST_COMPARED)
    bare = drawn[:0] if is_whole else drawn[_is_bare(drawn, points[some], labels[some])]
    # Many prototypes would learn their rows by heart, so the first third is held out to judge them.
    held = min(-(-len(points) // 3), MOST_JUDGED)
    weights = (given if counts is None else np.asarray(counts))[labels] / given[labels]
    classes = np.split(labels.argsort(kind="stable"), given[names].cumsum()[:-1])
    blanks = [_prototypes(bare, count, rng) for count in BLANKS if len(bare)]

    fits: list[tuple[float, Labeller]] = []
    for each in PROTOTYPES:
        if fits and each * len(names) > MOST_PROTOTYPES:
            break
        taught = (rows[rows >= held] if each > 1 and rows[-1] >= held else rows for rows in classes)
        parts = [_prototypes(points[rows], each, rng) for rows in taught]
        prototypes, owners = np.vstack(parts), np.repeat(names, [len(part) for part in parts])
        judged = slice(held if each > 1 else MOST_JUDGED)
        right = owners[nearest(points[judged], prototypes)] == labels[judged]
        right = right * weights[judged] / weights[judged].sum()
        if not blanks:
            fits.append((right.sum(), Labeller(origin, prototypes, owners)))
            if right.sum() > 1 - BETTER:
                break
        for blank in blanks:
            score, handicap = _border(prototypes, blank, points[judged], right, drawn)
            everyone = np.r_[owners, np.full(len(blank), UNLABELLED, np.int32)]
            handicaps = np.where(everyone == UNLABELLED, handicap, 0)
            fits.append((score, Labeller(origin, np.r_[prototypes, blank], everyone, handicaps)))
    enough = max(score for score, _ in fits) * (1 - max(BETTER, 0.4 / held**0.5))
    return next(labeller for score, labeller in fits if score >= enough)


def _prototypes(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """At most `count`, each for a few rows."""
    count = min(count, len(rows) // 4)
    centres = kmeans(rows, count, rng, starts=1) if count > 1 else rows.mean(0, np.float64)[None]
    return centres.astype(np.float32)


def _is_bare(drawn: Array, labelled: Array, labels: Array) -> Array:
    """Which drawn rows lie where no row has a label.

    A row's remoteness is how many drawn rows are nearer to it than the nearest labelled row. That
    doesn't depend on the density, and the labelled rows themselves show what is usual.
    """

    def remoteness(rows: Array, to_labelled: Array) -> tuple[Array, Array]:
        # Without the margin, rounding would make equal rows nearer than one another.
        reach = 0.999 * to_labelled.min(axis=1) - 1e-5 * np.vecdot(rows, rows)
        nearer = np.count_nonzero(squared_distances(rows, drawn) < reach[:, None], axis=1)
        return nearer, labels[to_labelled.argmin(axis=1)]

    among = squared_distances(labelled, labelled)
    np.fill_diagonal(among, np.inf)
    usual, _ = remoteness(labelled, among)
    # Labels may be given for a different part of each cluster. A rare one leans on the others.
    typical = (np.bincount(labels, usual) + 5 * np.median(usual)) / (np.bincount(labels) + 5)
    limits = 6 + 5 * typical
    found, nearest_labels = remoteness(drawn, squared_distances(drawn, labelled))
    bare = found > limits[nearest_labels]
    by_chance = max(np.mean(usual > limits[labels]), 3 / len(labels))
    return np.asarray(bare & (bare.mean() > 0.005 + 3 * by_chance))


def _border(
    prototypes: Array, blanks: Array, labelled: Array, right: Array, drawn: Array
) -> tuple[float, float]:
    """The best score, and the handicap of the `blanks` that gives it.

    With no rows known to be outside, recall squared over the part of all rows that gets a label
    stands in for precision times recall (Lee and Liu, 2003).
    """

    def margins(rows: Array) -> Array:
        inside, outside = (squared_distances(p, rows).min(axis=0) for p in (prototypes, blanks))
        return np.asarray(inside - outside)

    own, everyone = margins(labelled), margins(drawn)
    handicaps = np.quantile(own, [0.97, 0.98, 0.99, 0.995, 0.999, 1])
    # If there is a clear gap, the border may as well lie out in it.
    beyond = (everyone.max() - handicaps[-1]) * np.array([0.01, 0.03, 0.1, 0.2, 0.3])
    handicaps = np.r_[handicaps, handicaps[-1] + np.abs(beyond)]
    recall = (own <= handicaps[:, None]) @ right
    scores = recall**2 / (np.mean(everyone <= handicaps[:, None], axis=1) + 1 / len(drawn))
    # Few labelled rows don't reach the edge of their region, so the widest good border wins.
    best = np.flatnonzero(scores >= scores.max() * (1 - BETTER / 2 - 3 / (len(own) + 6)))[-1]
    return float(scores.max()), float(handicaps[best])
