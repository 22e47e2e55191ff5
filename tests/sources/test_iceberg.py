import datetime as dt
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyiceberg.types import IntegerType, LongType, StringType

from ppdm_dask import InputError, inspect
from tests.support.lakes import write
from tests.support.sources import (
    assert_same_rows,
    blocks_of,
    column_of,
    delete_by_file,
    iceberg_catalog,
    open_source,
    rows_of,
)


@pytest.fixture
def create(tmp_path):
    catalog = iceberg_catalog(tmp_path)
    yield lambda rows: catalog.create_table("crm.people", rows.schema)
    catalog.close()


def test_deletes_and_partitions(create, people):
    table = create(people)
    table.append(people[:1000])
    table.update_spec().add_identity("region").commit()
    table.append(people[1000:])
    table.delete("age > 60")
    assert_same_rows(rows_of(table.metadata_location), people.filter(pc.field("age") <= 60))


def test_schema_changes(create):
    first = {"a": pa.array([1], pa.int32()), "b": [2], "gone": ["secret"], "s": [{"u": 3, "v": 4}]}
    table = create(pa.table(first))
    table.append(pa.table(first))
    with table.update_schema() as update:
        update.rename_column("a", "c").delete_column("gone").delete_column("s.v")
        update.rename_column("s.u", "w")
    with table.update_schema() as update:
        update.rename_column("b", "a").update_column("c", LongType())
        update.add_column("gone", StringType()).add_column(("s", "v"), IntegerType())
    expected = {"c": 1, "a": 2, "s": {"w": 3, "v": None}, "gone": None}
    assert rows_of(table.metadata_location, "c=1").to_pylist() == [expected]
    with open_source(table.metadata_location) as opened:
        assert (opened.blank, opened.schema.field("c").type) == ({"gone"}, pa.int64())


def test_fields_are_renamed_inside_lists_and_maps(create):
    by_name = pa.array([[("a", {"u": 2})]], pa.map_(pa.string(), pa.struct({"u": pa.int64()})))
    rows = pa.table({"list": [[{"u": 1}]], "map": by_name})
    table = create(rows)
    table.append(rows)
    with table.update_schema() as update:
        update.rename_column("list.element.u", "v").rename_column("map.value.u", "w")
    expected = {"list": [{"v": 1}], "map": [("a", {"w": 2})]}
    assert rows_of(table.metadata_location).to_pylist() == [expected]


def test_adopted_files_have_no_field_ids(create, tmp_path):
    rows = pa.table({"id": [1, 2], "name": ["x", "y"]})
    table = create(rows)
    table.add_files(list(map(str, write(tmp_path / "adopted", [rows]))))
    table.update_schema().rename_column("name", "title").commit()
    assert rows_of(table.metadata_location).to_pydict() == {"id": [1, 2], "title": ["x", "y"]}


@pytest.mark.parametrize("kind", ["position", "vector"])
def test_delete_files(create, small_blocks, kind):
    rows = pa.table({"id": range(2_000)})
    table = create(rows)
    table.append(rows)
    [task] = table.scan().plan_files()
    table.append(pa.table({"id": range(2_000, 2_010)}))
    delete_by_file(table, task.file, [0, 5, 1_999], kind)
    delete_by_file(table, task.file, [0, 5, *range(500, 1_000), 1_999], kind)
    expected = sorted(set(range(2_010)) - {0, 5, 1_999, *range(500, 1_000)})
    assert sorted(table.scan().to_arrow()["id"].to_pylist()) == expected
    assert sorted(column_of(table.metadata_location, "id")) == expected


def test_equality_deletes_are_refused_by_name(create, people):
    table = create(people)
    table.append(people)
    [task] = table.scan().plan_files()
    delete_by_file(table, task.file, [0], "equality")
    with pytest.raises(InputError, match="equality delete files"):
        rows_of(table.metadata_location)


def test_where_skips_files_by_their_bounds_and_partitions(create):
    times = [dt.datetime(2026, 1, day, 12) for day in (1, 2)]
    rows = pa.table({"id": [1, 2], "at": times, "day": [time.date() for time in times]})
    table = create(rows)
    table.update_spec().add_identity("day").commit()
    table.append(rows)
    [task] = table.scan("id = 1").plan_files()
    Path(task.file.file_path.removeprefix("file://")).write_bytes(b"never opened")
    for where in ("at>=2026-01-02", "day!=2026-01-01"):
        assert rows_of(table.metadata_location, where).equals(rows[1:])


def test_a_table_in_a_catalog_is_read_at_one_snapshot(create, people, tmp_path, monkeypatch):
    from pyiceberg.utils.config import Config

    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", f"sqlite:///{tmp_path}/catalog.db")
    monkeypatch.setattr("pyiceberg.catalog._ENV_CONFIG", Config())
    table = create(people)
    with pytest.raises(InputError, match="no rows"):
        rows_of("iceberg://lake/crm.people")
    table.append(people)
    source, snapshot = (
        open_source("iceberg://lake/crm.people"),
        table.current_snapshot().snapshot_id,
    )
    table.delete("age > 0")
    with source as opened:
        assert sum(len(block.table) for block in blocks_of(opened)) == 6_000
        assert opened.snapshot == f"Iceberg snapshot {snapshot}"
    for wrong in ("iceberg://lake/crm.nobody", "iceberg://elsewhere/crm.people", "iceberg://lake"):
        with pytest.raises(InputError, match=wrong):
            inspect(wrong)


def test_the_snapshot_is_never_guessed_from_a_folder(create, people, tmp_path):
    create(people).append(people)
    for part in (
        "crm/people",
        "crm/people/data",
        "crm/*/data/*.parquet",
        "crm/**/*.parquet",
        "crm",
    ):
        with pytest.raises(InputError, match=r"an Iceberg table.*its current metadata file"):
            inspect(tmp_path / part)


def test_bad_metadata_and_the_missing_extra_are_named(tmp_path, monkeypatch):
    file = tmp_path / "v1.metadata.json"
    with pytest.raises(InputError, match="doesn't exist"):
        inspect(file)
    file.write_text("{}")
    with pytest.raises(InputError, match="not Iceberg metadata"):
        inspect(file)
    monkeypatch.setitem(sys.modules, "pyiceberg", None)
    with pytest.raises(InputError, match=r"ppdm-dask\[iceberg\]"):
        inspect(file)
