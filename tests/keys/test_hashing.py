import numpy as np
import pyarrow as pa
import pytest
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.cmac import CMAC
from hypothesis import example, given
from hypothesis import strategies as st

from ppdm_dask.columns.sketches import Distinct
from ppdm_dask.keys.cmac import cmac
from ppdm_dask.keys.hashing import hashes, row_hashes
from ppdm_dask.keys.pseudonyms import Pseudonyms
from ppdm_dask.keys.secret import Secret


@given(st.lists(st.binary(max_size=70), min_size=1), st.binary(min_size=32, max_size=32))
@example([b"x" * length for length in range(66)], bytes(32))
def test_cmac_matches_openssl(values, key):
    tags = cmac(pa.array([b"sliced off", *values], pa.large_binary())[1:], key)
    for value, tag in zip(values, tags, strict=True):
        reference = CMAC(AES(key))
        reference.update(value)
        assert tag.tobytes() == reference.finalize()


def test_pseudonyms_differ_by_batch_and_key_and_open_to_the_same_hash():
    ids, secret = pa.chunked_array([[7, 8, None]]), Secret()
    salts = [Secret().words(3) for _ in range(2)]
    monday, tuesday = (Pseudonyms(secret).make(ids, each) for each in salts)
    assert monday[2].as_py() is None
    assert monday[0].as_py()[16:] != tuesday[0].as_py()[16:]
    assert Pseudonyms(Secret()).make(ids, salts[0])[0] != monday[0]
    opened = Pseudonyms(secret).open(pa.chunked_array([monday[:2], tuesday[:2]]))
    as_text = Pseudonyms(secret).hashes(pa.chunked_array([["7", "8", "7", "8"]]))
    np.testing.assert_array_equal(opened, as_text)


def test_an_identifier_hashes_alike_in_any_type():
    kinds = [pa.array([447700900000]), pa.array([447700900000.0]), pa.array(["447700900000"])]
    assert len({hashes(values)[0] for values in kinds}) == 1
    assert len(set(hashes(pa.array([0.0, -0.0, 0.5, np.inf, np.nan, 1e300])))) == 6


def test_rows_hash_alike_only_where_every_column_agrees():
    table = pa.table({"a": ["x", "y", "x", None, "", "x"], "b": [[1], [2], [2], None, [], [1]]})
    hashed = row_hashes(table, ["a", "b"])
    assert len(set(hashed)) == 5
    assert hashed[0] == hashed[5]


@pytest.mark.parametrize(("count", "tolerance"), [(5_000, 0), (300_000, 0.03)])
def test_distinct_counts(count, tolerance):
    halves = [np.arange(count * 2 // 3), np.arange(count // 3, count)]
    first, second = (Distinct.of(hashes(pa.array(half))) for half in halves)
    assert (first + second).count == pytest.approx(count, rel=tolerance)
