import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ppdm_dask.summary import Moments, merge, summarise


@given(st.lists(st.integers(0, 60), max_size=6))
def test_moments_match_numpy_however_the_rows_are_cut(cuts):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(60, 3)) + np.array([0, 1e12, 0])
    table[rng.random(60) < 0.5, 2] = np.nan
    moments = merge(summarise(Moments, block) for block in np.split(table, sorted(cuts)))
    np.testing.assert_array_equal(moments.count, (~np.isnan(table)).sum(axis=0))
    np.testing.assert_allclose(moments.mean, np.nanmean(table, axis=0), rtol=1e-12)
    np.testing.assert_allclose(moments.deviation, np.nanstd(table, axis=0), rtol=1e-3)
    np.testing.assert_array_equal(moments.low, np.nanmin(table, axis=0))


def test_a_constant_has_no_spread():
    assert Moments.of(np.full((999, 1), 0.1)).deviation[0] == 0
