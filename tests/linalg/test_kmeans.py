import numpy as np
import pytest
from sklearn.cluster import KMeans

from ppdm_dask.linalg.geometry import nearest, scatter
from ppdm_dask.linalg.kmeans import kmeans
from tests.support.tables import blobs


@pytest.mark.parametrize("clusters", [2, 3, 8, 40])
def test_is_as_tight_as_scikit_learn(clusters):
    points = blobs(8_000)
    ours = scatter(points, nearest(points, kmeans(points, clusters, np.random.default_rng(0))))
    assert ours <= 1.02 * KMeans(clusters, n_init=10, random_state=0).fit(points).inertia_


def test_gives_no_more_centres_than_distinct_points_even_at_a_huge_offset():
    points = 1e12 + np.repeat([[0.0, 1], [5, 2]], 50, axis=0)
    centres = kmeans(points, 5, np.random.default_rng(0))
    np.testing.assert_allclose(np.sort(centres - 1e12, axis=0), [[0, 1], [5, 2]], atol=1e-3)


@pytest.mark.parametrize("clusters", [3, 8])
def test_is_as_tight_on_wide_rows_whose_clusters_overlap(clusters):
    rng = np.random.default_rng(0)
    points = rng.normal(0, 0.25, (6, 200))[rng.integers(6, size=3_000)] + rng.normal(
        size=(3_000, 200)
    )
    ours = scatter(points, nearest(points, kmeans(points, clusters, rng)))
    assert ours < 1.002 * KMeans(clusters, n_init=10, random_state=0).fit(points).inertia_
