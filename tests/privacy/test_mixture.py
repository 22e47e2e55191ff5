import json
from pathlib import Path

import numpy as np
import pytest
from sklearn import cluster, datasets, metrics, mixture

from ppdm_dask.linalg.geometry import nearest, scatter
from ppdm_dask.linalg.kmeans import kmeans
from ppdm_dask.privacy import Layout, Mixture, Span, TooFewPeople, epsilon_needed, fit_mixture
from tests.support.accountants import fresh
from tests.support.tables import blobs, z_scores

STORED = Path(__file__).parents[1] / "support" / "mixture.json"


def fit(points, layout=None, accountant=None, **options):
    layout = layout or Layout(points.shape[1])
    return fit_mixture(points, layout, len(points), accountant or fresh(), **options)


def rows_of(fitted, rows=5_000):
    return fitted.draw(b"seed", 0, rows).values.astype(float)


def excess_cost(points, drawn, clusters=3):
    rng = np.random.default_rng(0)
    ours, best = (nearest(points, kmeans(each, clusters, rng)) for each in (drawn, points))
    return scatter(points, ours) / scatter(points, best) - 1


@pytest.mark.parametrize("width", [1, 5, 40])
def test_drawn_rows_have_the_clusters_and_the_spread(width):
    points, accountant = z_scores(blobs(20_000, width)), fresh()
    drawn = rows_of(fit(points, accountant=accountant))
    assert excess_cost(points, drawn) < 0.01
    assert np.cov(drawn.T) == pytest.approx(np.cov(points.T), abs=0.15)
    assert accountant.remaining == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("shift", "spread"), [(1_000, 1), (0, 50), (3, 0.01)])
def test_a_later_batch_may_have_moved_anywhere(shift, spread):
    points = shift + spread * z_scores(blobs(8_000))
    fitted = fit(points, accountant=fresh(0.3, batch=2))
    assert fitted.mean == pytest.approx(points.mean(axis=0), abs=0.15 * spread)
    assert excess_cost(points, rows_of(fitted)) < 0.01


@pytest.mark.parametrize("offset", [[12, 0, 0, 0, 0, 0, 0, 0], [5] * 8])
def test_a_small_distant_segment_is_drawn(offset):
    points = z_scores(blobs(200_000, 8))
    points[:400] = offset + 0.3 * points[:400]
    drawn = rows_of(fit(points), 60_000)
    assert np.mean(np.linalg.norm(drawn - offset, axis=1) < 5) == pytest.approx(0.002, rel=0.4)


def test_bic_counts_the_blobs_and_not_the_groups():
    drawn = rows_of(fit(z_scores(blobs(6_000, 4))), 6_000)
    bics = [mixture.GaussianMixture(k, random_state=0).fit(drawn).bic(drawn) for k in range(2, 6)]
    assert np.argmin(bics) + 2 == 3


@pytest.mark.parametrize("make", [datasets.make_moons, datasets.make_circles])
def test_hdbscan_finds_moons_and_rings(make):
    shape = {"factor": 0.5} if make is datasets.make_circles else {}
    points, truth = make(20_000, noise=0.05, random_state=0, **shape)
    points = z_scores(points)
    drawn = rows_of(fit(points), 3_000)
    labels = cluster.HDBSCAN(60, copy=True).fit_predict(drawn)
    assert metrics.adjusted_rand_score(truth, labels[nearest(points, drawn)]) > 0.95


def mixed(rows=20_000):
    """A bounded number, a flag, a category, shares of three things, and a kept column."""
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=rows)
    number = np.abs(rng.normal(4 * kind, 0.5))
    flag = np.where(rng.random(rows) < 0.2, 2, -0.5)
    parts = rng.dirichlet([1, 2, 3], rows)
    points = np.c_[number, flag, np.eye(3)[kind * rng.integers(1, 3, rows)], parts]
    categories = [Span.of_values(1, -0.5, 2), Span(2, np.eye(3))]
    layout = Layout(8, categories, [Span(5, np.eye(3))], np.r_[0, [-9] * 7], np.full(8, 9))
    return points, layout, [(np.where(rng.random(rows) < 0.9, kind, 2), 3)]


def test_drawn_rows_look_like_real_ones():
    points, layout, kept = mixed()
    fitted = fit(points, layout, kept=kept)
    values, _, [region] = fitted.draw(b"seed", 0, 20_000)
    assert (values.dtype, values.flags.f_contiguous) == (np.float32, True)
    assert values[:, 0].min() == 0
    assert set(values[:, 1]) == {-0.5, 2}
    assert set(map(tuple, values[:, 2:5])) == set(map(tuple, np.eye(3)))
    assert values[:, 5:].min() >= 0
    assert values[:, 5:].sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert values.mean(axis=0) == pytest.approx(points.mean(axis=0), abs=0.05)
    assert fitted.mean == pytest.approx(points.mean(axis=0), abs=0.05)
    high = values[:, 0] > 2
    assert values[high, 2].mean() < 0.05
    assert np.bincount(region[high]) / high.sum() == pytest.approx([0, 0.9, 0.1], abs=0.05)


def test_a_flag_that_nobody_has_is_not_drawn():
    points = np.c_[z_scores(blobs(9_000, 2)), np.zeros(9_000)]
    assert not rows_of(fit(points, Layout(3, [Span.of_values(2, 0, 15)])))[:, 2].any()


@pytest.mark.parametrize("spans", [[], [Span.of_values(0, 0), Span.of_values(1, 0)]])
def test_everyone_may_be_the_same(spans):
    assert np.abs(rows_of(fit(np.zeros((2_000, 2)), Layout(2, spans)))).max() < 0.01


def test_groups_are_few_and_large_enough():
    points = z_scores(datasets.make_blobs(5_000, 6, centers=20, random_state=0)[0])
    assert 4 < len(fit(points, accountant=fresh(20), most_groups=8).sizes) <= 8
    assert len(fit(points, most_groups=1).sizes) == 1
    assert fit(points, accountant=fresh(20), fewest=400).sizes.min() >= 400


def test_too_few_people_are_told_the_epsilon_that_would_do():
    points = z_scores(blobs(150))
    with pytest.raises(TooFewPeople) as refusal:
        fit(points)
    assert fit(points, accountant=fresh(refusal.value.needed_epsilon)).sizes.min() >= 20
    assert epsilon_needed(550, 9, 1e-6, first=True) < 1 < epsilon_needed(306, 4, 1e-6, first=True)
    assert epsilon_needed(450, 9, 1e-6) < 0.3


@pytest.mark.parametrize("width", [3, 40])
def test_a_restored_mixture_draws_the_same_rows(width):
    fitted = fit(z_scores(blobs(3_000, width)))
    restored = Mixture.restore(json.loads(json.dumps(fitted.state())))
    assert np.array_equal(rows_of(restored), rows_of(fitted))
    assert rows_of(fitted, 7) == pytest.approx(rows_of(fitted)[:7], abs=1e-5)
    assert not np.isin(fitted.draw(b"seed", 1, 50).values, rows_of(fitted, 50)).any()
    with pytest.raises(ValueError, match="at most"):
        rows_of(fitted, fitted.CHUNK_ROWS + 1)


@pytest.mark.parametrize("name", ["narrow", "wide"])
def test_a_stored_mixture_draws_what_it_always_drew(name):
    stored = json.loads(STORED.read_text())[name]
    values, groups, kept = Mixture.restore(stored["state"]).draw(b"seed", 3, 1_000)
    assert values[-3:] == pytest.approx(np.array(stored["values"]), abs=1e-4)
    assert [codes[-20:].tolist() for codes in (groups, *kept)] == stored["codes"]
