import datetime as dt
import json
import sys
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable, write_deltalake

from ppdm_dask import InputError, inspect
from ppdm_dask.engine import Runner
from ppdm_dask.location import Location
from ppdm_dask.sources import locate
from tests.support.sources import (
    assert_same_rows,
    blocks_of,
    column_of,
    commit_to_delta,
    delete_by_vector,
    delta_actions,
    open_source,
    rows_of,
)


def test_deletes_updates_and_new_columns(tmp_path, people):
    folder = tmp_path / "a 100% table"
    write_deltalake(folder, people[:4000].drop_columns("visits"), partition_by=["region"])
    write_deltalake(folder, people[4000:], mode="append", schema_mode="merge")
    DeltaTable(folder).delete("age > 60")
    DeltaTable(folder).create_checkpoint()
    DeltaTable(folder).update({"income": "0"}, predicate="age < 25")
    expected = pa.table(DeltaTable(folder).scan()).select(people.column_names).cast(people.schema)
    assert len(expected) == len(people.filter(pc.field("age") <= 60))
    assert_same_rows(rows_of(folder), expected)


def test_a_commit_during_the_run_changes_nothing(tmp_path, people):
    write_deltalake(tmp_path, people)
    source = locate(tmp_path)
    write_deltalake(tmp_path, people[:10], mode="overwrite")
    with source.open(Runner()) as table:
        assert sum(len(block.table) for block in blocks_of(table)) == 6_000
        assert table.snapshot == "Delta version 0"
        table.check_unchanged()
    assert source.overlaps(Location.parse(tmp_path / "out"))


def test_partition_values_have_their_types(tmp_path):
    moment = dt.datetime(2024, 2, 29, 1, 2, 3, tzinfo=dt.UTC)
    parts = {"n": [7, None], "day": [moment.date(), None], "at": [moment, None]}
    parts |= {"flag": [True, False], "text": ["a/b=5% é", None], "fee": [Decimal("1.50"), None]}
    table = pa.table({"id": [1, 2], **parts})
    write_deltalake(tmp_path, table, partition_by=list(parts))
    assert_same_rows(rows_of(tmp_path), table, "id")
    (tmp_path / next(tmp_path.glob("n=__HIVE*/**/*.parquet"))).write_bytes(b"never opened")
    for where in ("n>=7", "day=2024-02-29", "at<2025-01-01", "flag=true", "fee=1.5"):
        assert column_of(tmp_path, "id", where) == [1]


@pytest.mark.parametrize("mode", ["name", "id"])
def test_renamed_and_dropped_columns(tmp_path, mode):
    table = pa.table({"a": [1, 2], "b": [3, 4], "p": ["x", "y"], "s": [[{"u": 5}], []]})
    table = table.append_column("gone", [["secret", "secret"]])
    settings = {"delta.columnMapping.mode": mode}
    write_deltalake(tmp_path, table, partition_by=["p"], configuration=settings)
    metadata = delta_actions(tmp_path, "metaData")[-1]
    schema = json.loads(metadata["schemaString"])
    a, b, p, s, gone = schema["fields"]
    a["name"], b["name"], p["name"] = "b", "a", "q"
    s["type"]["elementType"]["fields"][0]["name"] = "v"
    gone["metadata"] = {"delta.columnMapping.id": 9, "delta.columnMapping.physicalName": "col-9"}
    metadata |= {"schemaString": json.dumps(schema), "partitionColumns": ["q"]}
    commit_to_delta(tmp_path, {"metaData": metadata})
    assert rows_of(tmp_path).sort_by("b").to_pylist() == [
        {"b": 1, "a": 3, "q": "x", "s": [{"v": 5}], "gone": None},
        {"b": 2, "a": 4, "q": "y", "s": [], "gone": None},
    ]
    assert column_of(tmp_path, "b", "a=4") == [2]


def test_deletion_vectors(tmp_path, small_blocks, monkeypatch):
    table = pa.table({"id": range(4_000), "part": ["a b", "50%"] * 2_000})
    settings = {"delta.enableDeletionVectors": "true"}
    write_deltalake(tmp_path, table, partition_by=["part"], configuration=settings)
    erased = [0, 7, *range(499, 1_001), 1_999]  # One whole block, and the edges of others.
    add = next(a for a in delta_actions(tmp_path, "add") if a["partitionValues"]["part"] == "a b")
    delete_by_vector(tmp_path, add, erased)
    expected = sorted(set(range(4_000)) - {2 * row for row in erased})
    assert sorted(pa.table(DeltaTable(tmp_path).scan())["id"].to_pylist()) == expected
    assert sorted(column_of(tmp_path, "id")) == expected
    monkeypatch.setattr("ppdm_dask.sources.blocks.HELD_BYTES", 1)
    with open_source(tmp_path) as opened:
        blocks = opened.blocks(["id"], opened.partitions(held_per_row=8))
        ids = blocks.map(lambda block: block.table["id"].to_pylist())
        assert sorted(opened.runner.total("", ids)) == expected


def test_an_unknown_feature_is_refused_by_name(tmp_path, people):
    write_deltalake(tmp_path, people)
    features = {"readerFeatures": ["variantShredding"], "writerFeatures": ["variantShredding"]}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, **features}
    commit_to_delta(tmp_path, {"protocol": protocol})
    with pytest.raises(InputError, match="variantShredding"):
        rows_of(tmp_path)


def test_a_table_with_no_rows_or_no_commits(tmp_path, people):
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Can't read the Delta table"):
        inspect(tmp_path)
    write_deltalake(tmp_path, people)
    DeltaTable(tmp_path).delete()
    with pytest.raises(InputError, match="no rows"):
        rows_of(tmp_path)


def test_the_missing_extra_is_named(lakes, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"ppdm-dask\[delta\]"):
        inspect(lakes / "changed/delta_removed_file")
