"""What users have stored must keep working. Never regenerate the files or the values below.

Each key has an all-zero secret. Those for real rows were fitted to `source` with every step, and
the one with a ledger to `orders`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ppdm_dask import Job, cluster, link, release
from tests.support.tables import read, save

STORED = Path(__file__).with_name("support")
KEY = STORED / "key-format-1.json"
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


def test_a_format_2_key_for_real_rows_gives_the_same_coordinates(source, out):
    release(source, out, Job(key=STORED / "format-2" / "real-rows.json"))
    assert sorted(read(out)["c1"]) == pytest.approx([-1.244991] * 20 + [1.244991] * 20)


def orders():
    """Three orders each of 3,000 customers, who spend more if their number is odd."""
    n = np.arange(9_000)
    person = n // 3
    return pd.DataFrame(
        {
            "customer_id": person,
            "date": np.datetime64("2026-01-01") + n * 37 % 300,
            "amount": 1.5 ** (n * 7 % 11) * np.where(person % 2, 400, 1),
            "department": np.where(person % 2, "wine", np.where(n % 3, "bread", "milk")),
            "age": 20 + person % 2 * 30 + person % 13,
            "plan": np.where(person % 2, "gold", "basic"),
            "region": np.where(person % 5, "north", "south"),
        }
    )


def stored_rows():
    return pd.DataFrame(json.loads((STORED / "format-2" / "rows.json").read_text()))


@pytest.fixture
def stored(tmp_path):
    """A key of format 2 with its ledger of format 1, and some of their release, of format 2."""
    folder = shutil.copytree(STORED / "format-2", tmp_path / "stored")
    (folder / "ledger").rename(folder / "key.json.ledger")
    return folder


def test_stored_tokens_still_stand_for_the_same_rows(stored, out):
    rows = stored_rows()
    labels = rows[["customer_id"]].assign(cluster=(rows["age"] > 0).astype(int))
    link(orders(), labels, out, stored / "key.json")
    linked = read(out).dropna()
    assert len(linked) > 2_900
    assert (linked["cluster"] == linked["customer_id"] % 2).all()


def test_a_later_batch_keeps_a_format_2_keys_units_and_adds_to_its_ledger(stored, out):
    privacy = release(orders(), out, Job(key=stored / "key.json")).privacy
    assert (privacy.batches, privacy.total_epsilon) == (2, pytest.approx(1.0554, abs=1e-3))
    first, later = (
        json.loads(file.read_text()) for file in (stored / "manifest.json", out / "_ppdm.json")
    )
    assert (later["columns"], later["scales"]) == (first["columns"], first["scales"])


def test_a_format_2_release_still_opens_in_real_units(stored, tmp_path, out):
    folder = save(tmp_path / "release", stored_rows())
    shutil.copy(stored / "manifest.json", folder / "_ppdm.json")
    (folder / "_README.txt").touch()
    (folder / "_SUCCESS").touch()
    ages = sorted(each.means["age"] for each in cluster(folder, out, 2).portraits)
    assert ages == pytest.approx([26, 56], abs=3)
