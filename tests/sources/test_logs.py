"""Folders in which a log, and not the listing, says which rows are live."""

import json

import pyarrow as pa
import pytest

from ppdm_dask import InputError
from tests.support.lakes import write
from tests.support.sources import column_of


def numbered(folder, names):
    """One file for each name. Its one row holds its place in the list."""
    for number, name in enumerate(names):
        write((folder / name).parent, [pa.table({"n": [number]})], name.rpartition("/")[2])


def test_sparks_streaming_log_is_followed(tmp_path):
    numbered(tmp_path, ["day=1/expired", "day=1/a b", "day=1/uncommitted", "day=2/late"])
    (tmp_path / "_spark_metadata").mkdir()
    batches = {"8": "day=1/expired", "9.compact": "day=1/a%20b", "10": "day=2/late"}
    for batch, path in (batches | {".11.tmp": "day=1/uncommitted"}).items():
        entry = {"path": f"s3a://before/the/move/{path}", "isDir": False, "action": "add"}
        (tmp_path / "_spark_metadata" / batch).write_text(f"v1\n{json.dumps(entry)}")
    assert column_of(tmp_path, "n") == column_of(tmp_path / "day=*/*", "n") == [1, 3]
    assert column_of(tmp_path / "day=1", "n") == [1]
    with pytest.raises(InputError, match="no committed files"):
        column_of(tmp_path / "day=1/uncommitted", "n")
    (tmp_path / "_spark_metadata/11").write_text("v2\n")
    with pytest.raises(InputError, match="11 is part of Spark's streaming log"):
        column_of(tmp_path, "n")


def test_databricks_commit_markers_are_followed(tmp_path):
    transactions = {"overwritten": 1, "live": 2, "failed-task": 2, "unfinished": 3, "vacuumed": 0}
    names = [
        f"part-{n}-tid-{tid}-{what}.parquet" for n, (what, tid) in enumerate(transactions.items())
    ]
    folder = tmp_path / "day=1"
    numbered(folder, names)
    for transaction in (1, 2, 3):
        (folder / f"_started_{transaction}").touch()
    (folder / "_committed_1").write_text(json.dumps({"added": names[:1], "removed": []}))
    (folder / "_committed_2").write_text(json.dumps({"added": names[1:2], "removed": names[:1]}))
    for source in (tmp_path, tmp_path / "*/*.parquet", tmp_path / "**/*.parquet"):
        assert column_of(source, "n") == [1, 4]
    with pytest.raises(InputError, match="no committed files"):
        column_of(folder / names[0], "n")
    (folder / "_committed_3").write_text('{"added": [')
    with pytest.raises(InputError, match="_committed_3 is part of Databricks' commit log"):
        column_of(tmp_path, "n")


@pytest.mark.parametrize("deletes", [["ducklake-02-delete.parquet"], []])
def test_ducklake_is_refused_as_only_its_catalog_knows_what_is_live(tmp_path, deletes):
    numbered(tmp_path, ["ducklake-01.parquet", *deletes])
    for source in (tmp_path, tmp_path / "ducklake-01.parquet"):
        with pytest.raises(InputError, match="DuckLake"):
            column_of(source, "n")
