import numpy as np
import pandas as pd
import pytest
import skfuzzy
import sklearn.decomposition

from ppdm_dask import (
    LU,
    PCA,
    SVD,
    Fuzzy,
    InputError,
    Job,
    Microaggregate,
    Noise,
    Project,
    Rotate,
    Shear,
)
from ppdm_dask.methods.chain import Chain
from tests.support.tables import blobs, named, z_scores

X = blobs()


@pytest.mark.parametrize(
    ("shape", "oracle"),
    [
        ("gaussian", lambda x, c, w: skfuzzy.gaussmf(x, c, w)),
        ("sigmoid", lambda x, c, w: skfuzzy.sigmf(x, c, 1 / w)),
        ("s", lambda x, c, w: skfuzzy.smf(x, c - 3 * w, c + 3 * w)),
        ("z", lambda x, c, w: skfuzzy.zmf(x, c - 3 * w, c + 3 * w)),
        ("pi", lambda x, c, w: skfuzzy.pimf(x, c - 3 * w, c, c, c + 3 * w)),
    ],
)
def test_fuzzy_matches_scikit_fuzzy(shape, oracle):
    expected = [oracle(x, x.mean(), 0.4 * x.std()) for x in X.T]
    np.testing.assert_allclose(Fuzzy(shape, 0.4).fit_transform(X).T, expected, atol=1e-12)


def test_fuzzy_parameters_given_outright_and_other_columns_passed_through():
    frame, given = pd.DataFrame(named(X)), {"a": -4, "b": -1, "c": 2, "d": 6}
    result = Fuzzy("pi", columns="x1/x2", parameters={"x1": given}).fit_transform(frame)
    np.testing.assert_allclose(result["x1"], skfuzzy.pimf(X[:, 1], *given.values()), atol=1e-12)
    assert result["x2"].between(0, 1).all()
    assert result["x0"].equals(frame["x0"])


def test_shear_draws_for_each_row_or_column():
    by_row, by_column = (Shear(per=per).fit_transform(X) / X - 1 for per in ("row", "column"))
    assert np.ptp(by_row, axis=1).max() < 1e-12
    assert (by_row.min(), by_row.max()) == pytest.approx((2.5, 3.5), abs=0.02)
    assert np.ptp(by_column, axis=0).max() < 1e-12
    assert len(set(by_column[0].round(9))) == 5


def test_svd_in_both_forms():
    u, w, vt = np.linalg.svd(X, full_matrices=False)
    np.testing.assert_allclose(SVD(2).fit_transform(X), u[:, :2] * w[:2] @ vt[:2], atol=1e-10)
    v = vt.T * np.sign(vt[np.arange(5), np.abs(vt).argmax(axis=1)])
    np.testing.assert_allclose(SVD(form="rotated").fit_transform(X), X @ v @ v, atol=1e-9)


def test_svd_never_returns_the_table_itself():
    noise = np.random.default_rng(0).normal(size=(500, 3))
    assert len(SVD().fit(np.hstack([noise, noise])).components_) == 2
    with pytest.raises(InputError, match="at most 2"):
        SVD(3).fit(noise)


def test_pca_matches_scikit_learn():
    expected = sklearn.decomposition.PCA(3, svd_solver="full").fit_transform(X)
    np.testing.assert_allclose(PCA(3).fit_transform(X), expected, atol=1e-9)


def test_lu_does_not_depend_on_row_order_when_pivots_tie():
    table = z_scores(X).round()
    step = LU().fit(table)
    np.testing.assert_allclose(step.transform(table) @ step.upper_, table, atol=1e-12)
    np.testing.assert_allclose(LU().fit(table[::-1]).upper_, step.upper_, atol=1e-12)


def test_rotations_are_orthogonal_and_haar():
    matrices = np.array([Rotate(seed).fit(X[:9]).matrix_ for seed in range(400)])
    np.testing.assert_allclose(matrices[0] @ matrices[0].T, np.eye(5), atol=1e-12)
    assert np.abs(matrices.mean(axis=0)).max() < 0.08


def test_projection_keeps_lengths_on_average():
    wide = np.random.default_rng(0).normal(size=(50, 300))
    projected = Project(random_state=0).fit_transform(wide)
    assert projected.shape == (50, 240)
    assert (projected**2).sum() / (wide**2).sum() == pytest.approx(1, abs=0.05)


def test_noise_is_in_standard_deviations_and_differs_between_batches():
    step = Noise(0.5, random_state=0).fit(X)
    noise = step.transform(X) - X
    np.testing.assert_allclose(noise.std(axis=0) / X.std(axis=0), 0.5, rtol=0.06)
    assert not np.allclose(step.transform(X[::-1]) - X[::-1], noise)


@pytest.mark.parametrize("kind", ["blobs", "coarse", "identical", "one outlier", "huge offset"])
@pytest.mark.parametrize("rows", [40, 59, 333, 2_000])
def test_groups_are_full_and_their_centres_are_their_means(kind, rows):
    table = {
        "blobs": X,
        "coarse": (X / 4).round(),
        "identical": np.ones_like(X),
        "one outlier": np.vstack([X[0] * 1e4, X]),
        "huge offset": X + 1e12,
    }[kind][:rows]
    released = Microaggregate(groups=30, random_state=0).fit_transform(table)
    centres, group, sizes = np.unique(released, axis=0, return_inverse=True, return_counts=True)
    assert sizes.min() >= 20
    assert (2 if kind == "blobs" else 1) <= len(sizes) <= (1 if kind == "identical" else 30)
    np.testing.assert_allclose(centres[0], table[group == 0].mean(axis=0), rtol=1e-9, atol=1e-9)


def test_methods_are_read_loosely_and_written_back():
    chain = Chain.parse(" SVD: Rank = 3 + shear:low=1e+0,per=Column,columns=a / b ")
    assert str(chain) == "svd:rank=3+shear:low=1.0,per=column,columns=a/b"
    assert Chain.parse(chain.tables()).tables() == chain.tables()


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("sdv", "Did you mean 'svd'"),
        ("svd+", "empty step"),
        ("svd:rnak=2", "Did you mean 'rank'"),
        ("svd:rank=0", "greater than or equal to 1"),
        ("svd:rank=2.5", "valid integer"),
        ("svd:rank=1,rank=2", "twice"),
        ("rotate:rank=2", "no rotate parameter"),
        ("noise:scale=nan", "scale"),
        ("noise:columns=a,b", "join column names with '/'"),
        ("shear:low=-3,high=1", "erase a row"),
        ("shear:low=4", "above high"),
        ("fuzzy:shape=round", "'gaussian'"),
        ([{"step": "fuzzy", "shape": "s", "parameters": {"a": {"a": 2, "b": 1}}}], "a < b"),
        ([{"rank": 2}], "needs its name"),
    ],
)
def test_bad_methods(method, message):
    with pytest.raises(InputError, match=message):
        Job(method=method)
