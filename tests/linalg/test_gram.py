import numpy as np
import pytest

from ppdm_dask.linalg.gram import Gram
from ppdm_dask.linalg.qr import RFactor
from ppdm_dask.summary import merge

RNG = np.random.default_rng(0)
A, B, NOISE = RNG.normal(size=(3, 5_000))
ONE_HOT = np.eye(3)[np.sort(RNG.integers(3, size=len(A)))]


def in_pieces(table):
    return merge(map(Gram.of, np.array_split(table, 7)))


def test_columns_that_others_imply_have_no_width_and_spoil_no_other():
    table = np.column_stack([1e9 + A, np.full(len(A), 0.1), 1e-6 * B, B, ONE_HOT])
    standard = (table - table[0]) / [1, 1, 1e-6, 1, 1, 1, 1]
    expected = np.linalg.svd(standard - standard.mean(axis=0), compute_uv=False)
    gram = in_pieces(table).rescaled(table[0], np.array([1, 1, 1e-6, 1, 1, 1, 1]))
    assert gram.root() is None
    values, _ = RFactor.from_gram(gram, 1e-6).svd(centred=True)
    np.testing.assert_allclose(values[:4], expected[:4], rtol=1e-12)
    assert not values[4:].any()


@pytest.mark.parametrize("gap", [1e-4, 1e-5])
def test_a_thin_direction_is_left_to_qr(gap):
    assert in_pieces(np.column_stack([A, A + gap * NOISE, ONE_HOT])).root(1e-6) is None
