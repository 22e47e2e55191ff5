import doctest
import itertools
from dataclasses import replace

import dask.array as da
import dask.dataframe as dd
import mdav
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.stats import norm
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from ppdm_dask import InputError, audit, measures
from tests.support.reference import distortion_by_definition
from tests.support.tables import blobs, named, z_scores

labellings = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=40)


@given(st.lists(st.integers(0, 90), max_size=5), st.integers(0, 9))
def test_distortion_matches_the_definitions_under_any_partitioning(cuts, seed):
    x, y = blobs(90, 4, seed).round(), blobs(90, 4, seed + 1).round(1)
    lazy = da.from_array(x, (tuple(np.diff([0, *sorted(cuts), 90]).tolist()), 3))
    for tables in ((x, y), (lazy, da.from_array(y, 40))):
        found = measures.distortion(*tables)
        for name, value in distortion_by_definition(x, y).items():
            assert getattr(found, name) == pytest.approx(value), name


def test_undefined_measures_are_none_with_a_reason():
    x = z_scores(blobs())
    frame = dd.from_pandas(pd.DataFrame(named(x)).assign(fee=0.0), 3)
    found = measures.distortion(frame, frame * 4)
    assert (found.S, found.RP, found.S_by_column["fee"], found.CP) == (
        pytest.approx(9),
        0,
        None,
        None,
    )
    assert found.undefined == dict.fromkeys(["CP", "CK"], "every column mean is zero")
    assert "number of columns" in measures.distortion(x, x[:, :2]).undefined["VD"]
    with pytest.raises(InputError, match="length"):
        measures.distortion(x, x[1:])


@given(labellings)
def test_agreement_matches_brute_force(pairs):
    before, after = np.array(pairs).T
    renamings = [np.array(order)[after] for order in itertools.permutations(range(4))]
    least = min((before != renamed).mean() for renamed in renamings)
    gaps = [
        np.abs(np.bincount(before, minlength=4) - np.bincount(renamed, minlength=4)).sum()
        / len(pairs)
        for renamed in renamings
        if (before != renamed).mean() == least
    ]
    assert measures.error_rate(before, after) == pytest.approx(least)
    assert measures.accuracy(before.astype(str), after) == pytest.approx(1 - least)
    assert measures.misclassification(before, after) in gaps
    assert measures.adjusted_rand_index(before, after) == pytest.approx(
        adjusted_rand_score(before, after)
    )


@pytest.mark.parametrize("algorithm", ["kmeans", "em", "agglomerative"])
def test_quality_tells_a_faithful_release_from_a_scrambled_one(algorithm):
    x, classes = blobs(900), np.arange(900) % 3
    faithful, scrambled = (
        measures.clustering_quality(x, y, algorithm=algorithm, classes=classes)
        for y in (-2 * x, np.random.default_rng(0).permutation(x))
    )
    assert (faithful.clusters, faithful.error_rate, faithful.excess_cost) == (3, 0, 0)
    assert faithful.accuracy > 0.99
    assert scrambled.error_rate > 0.5
    assert scrambled.excess_cost > 1
    assert scrambled.rerun_error_rate == 0
    assert (faithful.is_poor, scrambled.is_poor) == (False, True)


@pytest.mark.parametrize("shape", [(8, 8), (3, 10), (10, 4), (12, 11)])
def test_the_matching_is_scipys(shape):
    before, after = np.random.default_rng(0).integers(shape, size=(400, 2)).T
    table = pd.crosstab(before, after).to_numpy()
    matched = table[linear_sum_assignment(table, maximize=True)].sum()
    assert measures.error_rate(before, after) == pytest.approx(1 - matched / 400)


def test_structure_kept_is_the_ratio_of_explained_variances():
    x = np.array([[0.0], [2.0], [10.0], [12.0]])
    found = measures.clustering_quality(x, np.array([[0.0], [9.0], [9.0], [9.0]]), 2)
    assert found.structure_kept == pytest.approx((6**2 + 3 * 2**2) / (4 * 5**2))
    assert measures.clustering_quality(x, x, 1).structure_kept is None


@pytest.mark.parametrize(
    ("kept", "excess", "is_poor"),
    [(0.93, 0.05, True), (0.96, 0.05, False), (0.96, 0.2, True), (0.999, 1.3, False)],
)
def test_poor_is_little_structure_or_much_looseness(kept, excess, is_poor):
    quality = measures.clustering_quality(blobs(60), blobs(60), 3)
    assert replace(quality, structure_kept=kept, excess_cost=excess).is_poor == is_poor


def test_full_covariances_find_slanted_clusters():
    along, across = np.random.default_rng(0).normal(0, [[1], [0.05]], (2, 600))
    classes = np.arange(600) % 2
    x = np.column_stack([along + across + 2 * classes, along - across + classes])
    diagonal, full = (
        measures.clustering_quality(x, x, algorithm=name, classes=classes).accuracy
        for name in ("em", "em:covariance=full")
    )
    assert diagonal < 0.9 < 0.99 < full


@pytest.mark.parametrize("name", [name for name in measures.__all__ if name.islower()] + ["audit"])
def test_documented_examples_hold(name):
    function = getattr(measures, name, audit)
    [example] = doctest.DocTestFinder().find(function, globs={"np": np, name: function})
    failed, tried = doctest.DocTestRunner().run(example)
    assert (failed, tried > 0) == (0, True)


def test_an_unstable_clustering_shows_in_the_rerun():
    ball = np.random.default_rng(0).normal(size=(20_000, 12))
    assert measures.clustering_quality(ball, ball, 6).rerun_error_rate > 0.2


def test_the_number_of_clusters_is_found():
    assert measures.clustering_quality(blobs(), blobs()).clusters == 3


def test_excess_cost_matches_the_baseline_script(monkeypatch):
    x = blobs()
    y = x + np.random.default_rng(0).normal(0, 3, x.shape)
    monkeypatch.setattr(mdav, "CLUSTER_COUNTS", [3])
    assert measures.excess_cost(x, y, 3) == pytest.approx(mdav.excess_cost(x, y), rel=0.05)


@pytest.mark.parametrize("linkage", ["ward", "single", "complete", "average"])
def test_agglomerative_matches_scikit_learn(linkage):
    x = blobs(300)
    theirs = AgglomerativeClustering(6, linkage=linkage).fit_predict(x)
    ours = f"agglomerative:linkage={linkage}"
    assert measures.clustering_quality(x, x, algorithm=ours, classes=theirs).accuracy == 1


def test_bayes_recovers_two_peaks_that_noise_has_merged():
    rng = np.random.default_rng(0)
    noisy = rng.choice([-1, 1], 100_000) + rng.normal(0, 0.4, 100_000) + rng.normal(0, 0.8, 100_000)
    density, edges = measures.original_density(da.from_array(noisy, 30_000), 0.8)
    truth = np.diff(norm.cdf(edges, -1, 0.4) + norm.cdf(edges, 1, 0.4)) / 2
    naive = np.histogram(noisy, edges)[0] / len(noisy)
    assert np.abs(density * np.diff(edges) - truth).sum() < 0.3 * np.abs(naive - truth).sum()
    np.testing.assert_allclose(measures.original_density(noisy, 0.8)[0], density)
