"""Every kind of source in each store's emulator, and stores that fail."""

import gzip
from itertools import count

import fsspec
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from fsspec.implementations.memory import MemoryFile, MemoryFileSystem
from pyiceberg.io.fsspec import FsspecFileIO

from ppdm_dask import InputError, Job, RunError
from ppdm_dask.errors import reporting_store_failures
from tests.support.gateway import DENIED, EXPIRED, UNAVAILABLE
from tests.support.sources import (
    assert_same_rows,
    delete_by_file,
    iceberg_catalog,
    rows_of,
)


def upload(store, folder, url):
    files = [file for file in folder.rglob("*") if file.is_file()]
    store.files.pipe({f"{url}/{file.relative_to(folder)}": file.read_bytes() for file in files})


@pytest.fixture
def few(people):
    return people[:300]


@pytest.fixture
def plain(store, bucket, few, tmp_path):
    pq.write_to_dataset(few, tmp_path / "small/day=1")
    upload(store, tmp_path, bucket)
    text = few.to_pandas().to_csv(index=False).encode()
    store.files.pipe_file(f"{bucket}/csv/people [1].csv", text)
    store.files.pipe_file(f"{bucket}/people.csv.gz", gzip.compress(text))
    return bucket


def test_plain_files(store, plain, few, tmp_path):
    pq.write_to_dataset(few, tmp_path / "hive", partition_cols=["region"])
    upload(store, tmp_path / "hive", f"{plain}/hive")
    for path in ("hive", "hi*/region=*/*.parquet"):
        assert_same_rows(rows_of(f"{plain}/{path}"), few)
    few.to_pandas().to_csv(tmp_path / "people.csv", index=False)
    for path in ("csv", "people.csv.gz"):
        assert_same_rows(rows_of(f"{plain}/{path}"), rows_of(tmp_path / "people.csv"))


def test_delta(store, bucket, few, tmp_path):
    write_deltalake(tmp_path, few[:0].drop_columns("visits"), partition_by=["region"])
    write_deltalake(tmp_path, few, mode="append", schema_mode="merge")
    DeltaTable(tmp_path).delete("age > 60")
    upload(store, tmp_path, f"{bucket}/delta")
    assert_same_rows(rows_of(f"{bucket}/delta"), few.filter(pc.field("age") <= 60))


def test_iceberg(store, bucket, few, tmp_path, monkeypatch):
    monkeypatch.setattr(FsspecFileIO, "_get_fs_from_uri", lambda *_: store.files)  # For writing.
    old = few.rename_columns({"age": "years"})
    with iceberg_catalog(tmp_path, f"{bucket}/iceberg") as catalog:
        table = catalog.create_table("crm.people", old.schema)
        table.append(old)
        table.update_schema().rename_column("years", "age").commit()
        table.delete("age > 60")
        [task] = table.scan().plan_files()
        delete_by_file(table, task.file, [0, 1])
    monkeypatch.setattr(FsspecFileIO, "_get_fs_from_uri", None)
    assert_same_rows(rows_of(table.metadata_location), few.filter(pc.field("age") <= 60)[2:])


@pytest.mark.parametrize(
    ("path", "refusal", "action"),
    [
        ("small", EXPIRED, "GET"),
        ("sm*/*/*.parquet", UNAVAILABLE, "LIST"),
        ("people.csv.gz", DENIED, "GET"),
    ],
)
@pytest.mark.slow
def test_one_failed_request_is_the_stores_own_error(store, plain, few, path, refusal, action):
    def rule(asked, key):
        is_for_data = asked == action and (asked == "LIST" or key.endswith((".parquet", ".gz")))
        return is_for_data and next(requests) in failing and refusal

    def outcome():
        try:
            with reporting_store_failures():
                return len(rows_of(f"{plain}/{path}", columns=["age"]))
        except RunError as error:
            return "the store's error" if refusal[1] in str(error) else error

    requests, failing, store.gateway.rule = count(), [], rule
    assert outcome() == len(few)
    total = next(requests)
    # Azure's client repeats a request, and Google's makes some that it turns out not to need.
    allowed = ["the store's error"] + [len(few)] * (store.scheme != "s3")
    for failing in ([0], [total // 3], [total // 2], [total - 1]):  # noqa: B007
        requests = count()
        assert outcome() in allowed
    requests, failing = count(), range(total // 3, 10**6)
    assert outcome() == "the store's error"


@pytest.fixture
def in_memory(lakes, tmp_path):
    store = fsspec.filesystem("memory")
    store.put(str(lakes / "same/hive_partitioned"), f"/{tmp_path.name}", recursive=True)
    yield f"memory://{tmp_path.name}"
    store.rm(f"/{tmp_path.name}", recursive=True)


def test_another_store_that_fails_loses_no_folder(in_memory, people, monkeypatch):
    assert_same_rows(rows_of(in_memory), people)
    real = MemoryFileSystem.ls

    def ls(self, path, **options):
        if path.endswith("region=north"):
            raise OSError("Forbidden")
        return real(self, path, **options)

    monkeypatch.setattr(MemoryFileSystem, "ls", ls)
    for source in (in_memory, f"{in_memory}/*/*.parquet"):
        with pytest.raises(RunError, match="Forbidden"):
            rows_of(source)


def test_a_plain_oserror_from_a_store_is_not_taken_for_damage(in_memory, monkeypatch):
    def read(self, size=-1):
        if size != 4:  # Its first bytes can still be read, which made it look damaged.
            raise OSError("Forbidden")
        return b"PAR1"

    monkeypatch.setattr(MemoryFile, "read", read)
    with pytest.raises(RunError, match="Forbidden"):
        rows_of(in_memory)


def test_a_job_file_that_the_store_fails_to_serve_may_be_retried(store, bucket):
    with pytest.raises(InputError, match="Can't read the job file"):
        Job.from_file(f"{bucket}/absent.toml")
    store.gateway.rule = lambda *_: UNAVAILABLE
    with pytest.raises(RunError, match=r"absent\.toml"):
        Job.from_file(f"{bucket}/absent.toml")
