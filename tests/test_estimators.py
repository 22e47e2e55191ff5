"""One contract for every step."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import ppdm_dask
from ppdm_dask import SVD, Microaggregate, Noise, Shear
from ppdm_dask.methods import STEPS
from tests.support.tables import blobs, named

X = blobs(600)
FRAME = pd.DataFrame(named(X), index=np.arange(600) * 2)


def never(*_, **__):
    raise AssertionError("computed too early")


@pytest.fixture(params=STEPS)
def estimator(request):
    step = getattr(ppdm_dask, STEPS[request.param].__name__)()
    return step.set_params(random_state=0) if "random_state" in step.get_params() else step


def test_scikit_learn_checks(estimator):
    if isinstance(estimator, Microaggregate):
        estimator.set_params(size=2, groups=4)  # The checks' tables are tiny.
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35


def test_every_container_gives_the_same_and_dask_stays_lazy(estimator):
    estimator = estimator.set_params(high=2.5) if isinstance(estimator, Shear) else estimator
    estimator = estimator.set_params(scale=1e-12) if isinstance(estimator, Noise) else estimator
    expected = clone(estimator).fit_transform(X)
    # Tournament pivoting may choose other rows in other chunks.
    parts = 1 if isinstance(estimator, ppdm_dask.LU) else 3
    for table in (FRAME, da.from_array(X, (600 // parts, 2)), dd.from_pandas(FRAME, parts)):
        fitted = clone(estimator).fit(table)
        with dask.config.set(scheduler=never):
            result = fitted.transform(table)
        assert type(result) is type(table)
        [result] = dask.compute(result)
        np.testing.assert_allclose(result, expected, atol=1e-9)
        if isinstance(result, pd.DataFrame):
            assert result.index.equals(FRAME.index)
            assert list(result) == list(fitted.get_feature_names_out())


def test_identical_partitions_get_their_own_noise_and_a_retry_gets_the_same():
    twice = np.vstack([X, X])
    for table in (da.from_array(twice, (600, 5)), dd.from_pandas(pd.DataFrame(twice), 2)):
        lazy = Noise().fit_transform(table)
        first = np.asarray(lazy.compute())
        assert not np.allclose(first[:600], first[600:])
        np.testing.assert_array_equal(lazy.compute(), first)
        np.testing.assert_array_equal(lazy.partitions[1].compute(), first[600:])


def test_a_pipeline_over_dask_with_an_empty_partition():
    frame = dd.from_pandas(FRAME.sort_values("x0", ignore_index=True), 4)
    hybrid = make_pipeline(SVD(rank=3), Shear(random_state=0)).fit_transform(
        frame[frame.x0 > FRAME.x0.median()]
    )
    assert np.linalg.matrix_rank(hybrid.compute(), 1e-8) == 3


def test_dask_columns_must_match_the_fit():
    fitted = SVD().fit(dd.from_pandas(FRAME, 2))
    with pytest.raises(ValueError, match="feature names"):
        fitted.transform(dd.from_pandas(FRAME[FRAME.columns[::-1]], 2))
