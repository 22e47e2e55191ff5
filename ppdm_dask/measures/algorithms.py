"""The clustering algorithms. Each fits on a sample, and gives a function that labels any rows."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np

from ppdm_dask.linalg.geometry import nearest, some_rows, squared_distances
from ppdm_dask.linalg.kmeans import kmeans
from ppdm_dask.settings import Count, Lowercase, build
from ppdm_dask.summary import Array

Labeller = Callable[[Array], Array]

MAX_CLUSTERS = 200
AGGLOMERATIVE_ROWS = 5_000
CLUSTERS_TRIED = range(2, 9)


class Algorithm(ABC):
    @staticmethod
    def parse(spec: str | Mapping[str, Any]) -> "Algorithm":
        kinds: dict[str, type[Algorithm]]
        kinds = {"kmeans": KMeans, "em": EM, "agglomerative": Agglomerative}
        return build("algorithm", spec, kinds)

    @abstractmethod
    def fit(self, points: Array, clusters: int, rng: np.random.Generator) -> Labeller: ...

    def __str__(self) -> str:
        parameters = ",".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__.lower()}:{parameters}"


@dataclass(frozen=True)
class KMeans(Algorithm):
    starts: Count = 10

    def fit(self, points: Array, clusters: int, rng: np.random.Generator) -> Labeller:
        centres = kmeans(points, clusters, rng, self.starts)
        return partial(_label_of_nearest, centres, np.arange(len(centres)))


@dataclass(frozen=True)
class EM(Algorithm):
    """Gaussians with diagonal covariance, started from k-means, as in Weka."""

    rounds: Count = 100

    def fit(self, points: Array, clusters: int, rng: np.random.Generator) -> Labeller:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        centres = kmeans(points, clusters, rng)
        if len(centres) == 1:
            return partial(_label_of_nearest, centres, np.arange(1))
        origin, unit = points.mean(axis=0), np.sqrt(points.var(axis=0).mean())
        model = GaussianMixture(
            len(centres),
            covariance_type="diag",
            max_iter=self.rounds,
            means_init=(centres - origin) / unit,
            init_params="random_from_data",
            random_state=0,  # Its choice of rows is replaced by `means_init`.
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit((points - origin) / unit)
        return partial(_likeliest, model, origin, unit)


@dataclass(frozen=True)
class Agglomerative(Algorithm):
    """Its cost is quadratic, so it merges a few thousand rows; others follow the nearest one."""

    linkage: Annotated[Literal["ward", "single", "complete", "average"], Lowercase] = "ward"

    def fit(self, points: Array, clusters: int, rng: np.random.Generator) -> Labeller:
        from scipy.cluster import hierarchy

        merged = points[np.sort(some_rows(len(points), AGGLOMERATIVE_ROWS, rng))]
        labels = np.zeros(1, np.intp)
        if len(merged) > 1:
            with warnings.catch_warnings(action="ignore", category=hierarchy.ClusterWarning):
                tree = hierarchy.linkage(merged, self.linkage)
            tree[:, 2] = np.arange(len(tree))  # Tied heights would give too few clusters.
            labels = hierarchy.fcluster(tree, clusters, "maxclust") - 1
        distinct, first = np.unique(merged, axis=0, return_index=True)
        return partial(_label_of_nearest, distinct, labels[first])


def choose_clusters(points: Array, rng: np.random.Generator) -> int:
    """The number of k-means clusters with the best silhouette, on a thousand rows."""
    points = points[some_rows(len(points), 1_000, rng)]
    points = points - points.mean(axis=0)
    distances = np.sqrt(squared_distances(points, points))

    def silhouette(clusters: int) -> float:
        labels = nearest(points, kmeans(points, clusters, rng, starts=3))
        member = labels[:, None] == np.unique(labels)
        if member.shape[1] < clusters:
            return -1.0
        sums, sizes = distances @ member, member.sum(axis=0)
        peers = member @ sizes - 1
        own = sums[member] / np.maximum(peers, 1)
        other = np.where(member, np.inf, sums / sizes).min(axis=1)
        return float(np.mean((other - own) / np.maximum(own, other) * (peers > 0)))

    scores = {clusters: silhouette(clusters) for clusters in CLUSTERS_TRIED}
    best = max(scores.values())
    # Of near ties, the finer clustering is the sterner test of a release.
    return max((k for k, score in scores.items() if score >= 0.95 * best > 0), default=2)


def _label_of_nearest(known: Array, labels: Array, points: Array) -> Array:
    origin = known.mean(axis=0)
    return labels[nearest(points - origin, known - origin)]


def _likeliest(model: Any, origin: Array, unit: float, points: Array) -> Array:
    return np.asarray(model.predict((points - origin) / unit))
