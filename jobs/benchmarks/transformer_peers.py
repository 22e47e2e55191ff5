"""What a user would write in place of each transformer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.stats
import skfuzzy
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.random_projection import GaussianRandomProjection

import ppdm_dask as ours


def races() -> dict[str, tuple[Any, Callable[[Any], Any]]]:
    """Each transformer, and its peer."""
    rng = np.random.default_rng(0)

    def approximate(table: Any) -> Any:
        svd = TruncatedSVD(8)
        return svd.inverse_transform(svd.fit_transform(table))

    def centres(table: Any) -> Any:
        table = np.asarray(table)
        sample = table[rng.choice(len(table), min(len(table), 50_000), replace=False)]
        kmeans = KMeans(256, n_init=1).fit(sample)
        return kmeans.cluster_centers_[kmeans.predict(table)]

    def fuzzy(function: Callable[..., Any]) -> Callable[[Any], Any]:
        return lambda table: function(x := np.asarray(table), x.mean(axis=0), x.std(axis=0))

    def by_column(function: Callable[..., Any], *corners: float) -> Callable[[Any], Any]:
        def apply(x: Any, mean: Any, deviation: Any) -> Any:
            columns = zip(x.T, mean, deviation, strict=True)
            return np.array([function(c, *(m + d * np.array(corners))) for c, m, d in columns]).T

        return fuzzy(apply)

    def noisy(table: Any) -> Any:
        scale = 0.3 * np.asarray(table).std(axis=0)
        return table + scipy.stats.norm.rvs(0, scale, table.shape, random_state=rng)

    def sheared(table: Any) -> Any:
        return table * scipy.stats.uniform.rvs(3.5, 1, (len(table), 1), random_state=rng)

    return {
        "PCA: scikit-learn": (ours.PCA(8), PCA(8).fit_transform),
        "SVD: scikit-learn": (ours.SVD(8), approximate),
        "LU: SciPy": (ours.LU(), lambda table: scipy.linalg.lu(table, permute_l=True)[0]),
        "Project: scikit-learn": (ours.Project(8), GaussianRandomProjection(8).fit_transform),
        "Rotate: SciPy": (ours.Rotate(), lambda x: x @ scipy.stats.ortho_group.rvs(x.shape[1])),
        "Noise: SciPy": (ours.Noise(), noisy),
        "Shear: SciPy": (ours.Shear(), sheared),
        "sigmoid: scikit-fuzzy": (ours.Fuzzy(), fuzzy(lambda x, m, d: skfuzzy.sigmf(x, m, 1 / d))),
        "gaussian: scikit-fuzzy": (ours.Fuzzy("gaussian"), fuzzy(skfuzzy.gaussmf)),
        "s: scikit-fuzzy": (ours.Fuzzy("s"), by_column(skfuzzy.smf, -3, 3)),
        "z: scikit-fuzzy": (ours.Fuzzy("z"), by_column(skfuzzy.zmf, -3, 3)),
        "pi: scikit-fuzzy": (ours.Fuzzy("pi"), by_column(skfuzzy.pimf, -3, 0, 0, 3)),
        "Microaggregate: k-means": (ours.Microaggregate(), centres),
    }
