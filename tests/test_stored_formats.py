"""What users have stored must keep working. Never regenerate the key or the values below.

The key has an all-zero secret, and was fitted to the table here with every step.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from ppdm_dask import Job, cluster, link, release
from tests.support.tables import read, save

KEY = Path(__file__).with_name("support") / "key-format-1.json"
PSEUDONYM_OF_22 = "7d3ceda2e88897943a5ff80ae080c492e2e3b8d4db9d3d1f"


@pytest.fixture
def source(tmp_path):
    n = np.arange(40)
    return save(
        tmp_path / "source", {"id": n, "x": n // 20 * 10 + n % 2, "c": np.where(n < 20, "a", "b")}
    )


def test_a_format_1_key_gives_the_same_coordinates(source, out):
    release(source, out, Job(key=KEY))
    assert sorted(read(out)["c1"]) == pytest.approx([-1.244991] * 20 + [1.244991] * 20)


def test_its_pseudonyms_still_link(source, tmp_path, out):
    link(source, save(tmp_path / "labels", {"id": [PSEUDONYM_OF_22], "k": [1]}), out, KEY)
    assert read(out).to_dict("records") == [{"id": 22, "cluster": 1}]


def test_a_format_1_release_still_opens(tmp_path, out):
    folder = save(tmp_path / "release", {"c1": [0.0, 9.0], "k": ["a", "b"]})
    columns = {"c1": "private", "k": "keep"}
    manifest = {"format": 1, "columns": columns, "parts": ["part-00000.parquet"]}
    (folder / "_ppdm.json").write_text(json.dumps(manifest))
    (folder / "_SUCCESS").touch()
    assert cluster(folder, out, 2).sizes == {0: 1, 1: 1}
