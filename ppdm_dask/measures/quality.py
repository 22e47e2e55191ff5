"""Whether the clusters found in a release are the ones in the original."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppdm_dask.errors import InputError
from ppdm_dask.keys.secret import Secret
from ppdm_dask.linalg.geometry import scatter
from ppdm_dask.measures import agreement
from ppdm_dask.measures.algorithms import MAX_CLUSTERS, Algorithm, KMeans, choose_clusters
from ppdm_dask.measures.tables import matrices, sampled
from ppdm_dask.summary import Array

DEFAULT_SAMPLE = 50_000


@dataclass(frozen=True)
class Quality:
    algorithm: str
    clusters: int
    clusters_from: str  # "given", "label" or "silhouette"
    misclassification: float
    error_rate: float
    ari: float
    excess_cost: float | None  # None if the original's clusters have no spread at all.
    rerun_error_rate: float  # Between two runs on the original: no fault of the method.
    rerun_ari: float
    accuracy: float | None
    original_accuracy: float | None
    rows: int
    basis: str


class Yardstick:
    """The original's clusters, against which any number of releases are judged."""

    def __init__(
        self,
        original: Array,
        algorithm: Algorithm,
        clusters: int | None,
        classes: Array | None,  # Codes from 0, and -1 where the class is unknown.
        secret: Secret,
    ) -> None:
        self._original, self._algorithm, self._secret = original, algorithm, secret
        self._classes = classes if classes is not None and classes.max() >= 0 else None
        known = 0 if self._classes is None else int(self._classes.max()) + 1
        if known > MAX_CLUSTERS:
            raise InputError(
                f"The label has over {MAX_CLUSTERS} different values. Choose a column of classes."
            )
        self._clusters_from = "given" if clusters else "label" if known else "silhouette"
        self._clusters = clusters or known or choose_clusters(original, secret.rng("choose"))
        self.labels = self.cluster(original)
        self._rerun = self._cluster(algorithm, original, "rerun")
        self._least_cost = self._cost(original, self.labels)

    def cluster(self, points: Array) -> Array:
        # The same draws for every table, so that luck isn't mistaken for distortion.
        return self._cluster(self._algorithm, points, "run")

    def judge(self, released: Array, labels: Array, all_rows: int) -> Quality:
        """`labels` is `self.cluster(released)`."""
        cost = self._cost(released, labels)
        spread = self._least_cost > 1e-20 * scatter(self._original, np.zeros_like(labels))
        return Quality(
            algorithm=str(self._algorithm),
            clusters=self._clusters,
            clusters_from=self._clusters_from,
            misclassification=agreement.misclassification(self.labels, labels),
            error_rate=agreement.error_rate(self.labels, labels),
            ari=agreement.adjusted_rand_index(self.labels, labels),
            excess_cost=cost / self._least_cost - 1 if spread else None,
            rerun_error_rate=agreement.error_rate(self.labels, self._rerun),
            rerun_ari=agreement.adjusted_rand_index(self.labels, self._rerun),
            accuracy=self._accuracy(labels),
            original_accuracy=self._accuracy(self.labels),
            rows=len(labels),
            basis="all rows" if len(labels) == all_rows else "sample",
        )

    def _cluster(self, algorithm: Algorithm, points: Array, purpose: str) -> Array:
        return algorithm.fit(points, self._clusters, self._secret.rng(purpose))(points)

    def _cost(self, points: Array, labels: Array) -> float:
        """The cost, on the original rows, of the k-means clusters found in `points`."""
        if not isinstance(self._algorithm, KMeans):
            labels = self._cluster(KMeans(), points, "run")
        return scatter(self._original, labels)

    def _accuracy(self, labels: Array) -> float | None:
        if self._classes is None:
            return None
        known = self._classes >= 0
        return agreement.accuracy(self._classes[known], labels[known])


def clustering_quality(
    original: Any,
    released: Any,
    clusters: int | None = None,
    *,
    algorithm: str = "kmeans",
    classes: Any = None,
    sample: int = DEFAULT_SAMPLE,
    seed: int | None = 0,
) -> Quality:
    """Cluster a sample of both tables (NumPy, pandas or Dask), and compare the results."""
    import pandas as pd

    if clusters is not None and not 1 <= clusters <= MAX_CLUSTERS:
        raise InputError(f"clusters should be between 1 and {MAX_CLUSTERS}.")
    secret, tables = Secret.from_seed(seed), matrices(original, released)
    if classes is not None and len(classes) != len(tables[0]):
        raise InputError("Expected one class for each row.")
    rows, (x, y) = sampled(tables, sample, secret.rng("sample"))
    codes = None if classes is None else pd.factorize(np.asarray(classes)[rows])[0]
    yardstick = Yardstick(x, Algorithm.parse(algorithm), clusters, codes, secret)
    return yardstick.judge(y, yardstick.cluster(y), len(tables[0]))


def excess_cost(original: Any, released: Any, clusters: int, *, seed: int = 0) -> float | None:
    """How much looser, on the original rows, the release's k-means clusters are: 0.05 is 5%.

    Unlike agreement between labels, it doesn't punish a different but equally good clustering.
    """
    return clustering_quality(original, released, clusters, seed=seed).excess_cost
