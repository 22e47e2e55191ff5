import dask.array as da
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from ppdm_dask import InputError, linalg

ROWS, WIDTH = 400, 7
cuts = st.lists(st.integers(0, ROWS) | st.integers(0, 5), max_size=9)


def chunked(table, cuts):
    return da.from_array(table, (tuple(np.diff([0, *sorted(cuts), len(table)]).tolist()), -1))


def conditioned(condition, seed=0):
    rng = np.random.default_rng(seed)
    u, v = (np.linalg.qr(rng.normal(size=(rows, WIDTH)))[0] for rows in (ROWS, WIDTH))
    return u * np.geomspace(1, 1 / condition, WIDTH) @ v


def deficient():
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2, ROWS))
    one_hot = np.eye(3)[np.sort(rng.integers(3, size=ROWS))] - 1 / 3
    return np.column_stack([a, np.zeros(ROWS), b, a - 2 * b, one_hot])


@given(cuts, st.sampled_from([1, 9e2, 1e4, 1e8]))
def test_svd_matches_lapack_for_any_chunking(cuts, condition):
    table = conditioned(condition)
    u, s, vt = linalg.svd(chunked(table, cuts))
    expected = scipy.linalg.svdvals(table)
    np.testing.assert_allclose(s, expected, atol=1e-12 * expected[0], rtol=0)
    np.testing.assert_allclose(s, expected, rtol=1e-6)
    np.testing.assert_allclose(u.compute() * s @ vt, table, atol=1e-13)


@given(cuts)
def test_singular_vectors_do_not_depend_on_chunking_even_in_the_null_space(cuts):
    whole, cut = (linalg.svd(chunked(deficient(), at))[2] for at in ([], cuts))
    np.testing.assert_allclose(cut, whole, atol=1e-9)


@given(cuts, st.sampled_from(["plain", "ill", "deficient"]))
def test_lu_gives_the_table_back_with_a_bounded_l(cuts, kind):
    table = deficient() if kind == "deficient" else conditioned(1e8 if kind == "ill" else 10)
    lower, upper = linalg.lu(chunked(table, cuts))
    lower = lower.compute()
    assert len(upper) == np.linalg.matrix_rank(table)
    np.testing.assert_allclose(lower @ upper, table, atol=1e-12)
    assert np.abs(lower).max() < 4


def test_lu_of_one_block_is_partial_pivoting():
    table = conditioned(10)
    lower, upper = linalg.lu(da.from_array(table, -1))
    expected_lower, expected_upper = scipy.linalg.lu(table, permute_l=True)
    np.testing.assert_allclose(lower.compute(), expected_lower, atol=1e-12)
    np.testing.assert_allclose(upper, expected_upper, atol=1e-12)


def test_column_chunks_unknown_heights_and_wide_tables():
    table = conditioned(10)
    array = da.from_array(table, (50, 3))
    some = array[array[:, 0] > 0]
    np.testing.assert_allclose(linalg.svd(some)[1], scipy.linalg.svdvals(table[table[:, 0] > 0]))
    np.testing.assert_allclose(linalg.svd(array[:3])[1][:3], scipy.linalg.svdvals(table[:3]))


@pytest.mark.parametrize("factor", [linalg.svd, linalg.lu])
def test_nan_and_no_rows_are_refused(factor):
    with pytest.raises(InputError, match="NaN"):
        factor(da.from_array(np.array([[1.0, np.nan]])))
    with pytest.raises(InputError, match="no rows"):
        factor(da.zeros((0, 2)))
