"""Reading a source whole, and writing Delta and Iceberg tables with their own libraries."""

import json
import struct
import uuid
import zlib

import pyarrow as pa
import pyarrow.parquet as pq

from ppdm_dask.arrow import plain
from ppdm_dask.engine import Runner
from ppdm_dask.people.views import typed
from ppdm_dask.sources import locate


def open_source(source, *where):
    return locate(source, where).open(Runner())


def blocks_of(table, columns=None):
    names = table.schema.names if columns is None else columns
    return table.reduce("Reading", names, lambda block: [block]) or []


def rows_of(source, *where, columns=None, runner=None):
    """Every row, with text decoded and typed. Checks what all sources promise of their blocks."""
    with locate(source, where).open(runner or Runner()) as opened:
        table = typed(opened, columns or opened.schema.names)
        blocks = blocks_of(table, columns)
        positions = [position for block in blocks for position in block.positions]
        assert positions == sorted(set(positions))
        assert all(len(block.table) for block in blocks)
        assert all(pa.string() not in block.table.schema.types for block in blocks)
        assert table.count_rows() == len(positions)
        table.check_unchanged()
        return pa.concat_tables([plain(block.table) for block in blocks]) if blocks else None


def column_of(source, name, *where):
    rows = rows_of(source, *where, columns=[name])
    return rows[name].to_pylist() if rows else []


def assert_same_rows(found, expected, by="customer_id"):
    assert sorted(found.column_names) == sorted(expected.column_names)
    assert found.sort_by(by).select(expected.column_names).equals(expected.sort_by(by))


def commit_to_delta(folder, *actions):
    """For what deltalake reads, and can't yet write."""
    version = len(list((folder / "_delta_log").glob("*.json")))
    lines = "".join(json.dumps(action) + "\n" for action in actions)
    (folder / "_delta_log" / f"{version:020d}.json").write_text(lines)


def delta_actions(folder, kind):
    logs = sorted((folder / "_delta_log").glob("*.json"))
    actions = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    return [action[kind] for action in actions if kind in action]


def deletion_vector(rows):
    """As Delta and Iceberg both frame it: a length, a magic number, a bitmap and a checksum."""
    from pyroaring import BitMap

    data = struct.pack("<IQI", 1681511377, 1, 0) + BitMap(rows).serialize()
    return struct.pack(">I", len(data)) + data + struct.pack(">I", zlib.crc32(data))


def delete_by_vector(folder, add, rows):
    file, framed = folder / f"deletion_vector_{uuid.uuid4()}.bin", deletion_vector(rows)
    file.write_bytes(b"\1" + framed)
    vector = {"storageType": "p", "pathOrInlineDv": file.as_uri(), "offset": 1}
    vector |= {"sizeInBytes": len(framed) - 8, "cardinality": len(rows)}
    remove = {"path": add["path"], "deletionTimestamp": 0, "dataChange": True}
    commit_to_delta(folder, {"remove": remove}, {"add": add | {"deletionVector": vector}})


def iceberg_catalog(folder, warehouse=None):
    from pyiceberg.catalog.sql import SqlCatalog

    settings = {
        "uri": f"sqlite:///{folder}/catalog.db",
        "warehouse": warehouse or f"file://{folder}",
    }
    catalog = SqlCatalog("lake", **settings, **{"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"})
    catalog.create_namespace("crm")
    return catalog


def delete_by_file(table, data_file, rows, kind="position"):
    """Commits a delete file, as Spark and Flink do. pyiceberg itself rewrites the data."""
    from pyiceberg import manifest as m

    path = f"{table.location()}/data/{uuid.uuid4()}"
    with table.io.new_output(path).create() as file:
        if kind == "vector":
            blob = deletion_vector(rows)
            about = {"type": "deletion-vector-v1", "fields": [], "offset": 4, "length": len(blob)}
            about |= {"snapshot-id": -1, "sequence-number": -1}
            about["properties"] = {"referenced-data-file": data_file.file_path}
            footer = json.dumps({"blobs": [about]}).encode()
            file.write(
                b"PFA1" + blob + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1"
            )
        else:
            pq.write_table(
                pa.table({"file_path": [data_file.file_path] * len(rows), "pos": rows}), file
            )
    deletes = m.DataFile.from_args(
        content=m.DataFileContent[f"{'EQUALITY' if kind == 'equality' else 'POSITION'}_DELETES"],
        file_path=path,
        file_format=m.FileFormat.PUFFIN if kind == "vector" else m.FileFormat.PARQUET,
        partition=data_file.partition,
        record_count=len(rows),
        file_size_in_bytes=len(table.io.new_input(path)),
    )
    deletes.spec_id = data_file.spec_id
    with table.transaction() as transaction:
        append = transaction.update_snapshot().fast_append()
        append.append_data_file(deletes).commit()
