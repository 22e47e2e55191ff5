"""Every kind of source on the S3 server, and stores that fail."""

import gzip
from itertools import count

import fsspec
import pyarrow.compute as pc
import pytest
import s3fs
from botocore.exceptions import ClientError
from deltalake import DeltaTable, write_deltalake
from fsspec.implementations.memory import MemoryFile, MemoryFileSystem
from s3fs.errors import translate_boto_error

from ppdm_dask import InputError, Job, RunError
from ppdm_dask.errors import reporting_store_failures
from tests.support.s3 import s3_server
from tests.support.sources import assert_same_rows, delete_by_file, iceberg_catalog, rows_of


@pytest.fixture(scope="module")
def s3(tmp_path_factory, lakes, people):
    with s3_server(tmp_path_factory.mktemp("moto")) as store:
        store.mkdir("lake", region_name="eu-west-1")
        store.put(str(lakes / "same/hive_partitioned"), "lake/hive", recursive=True)
        store.put(str(lakes / "same/single_file"), "lake/small/day=1", recursive=True)
        text = people.to_pandas().to_csv(index=False).encode()
        store.pipe({"lake/csv/people [1].csv": text, "lake/people.csv.gz": gzip.compress(text)})
        yield store


@pytest.mark.parametrize("path", ["hive", "hi*/region=*/*.parquet", "csv", "people.csv.gz"])
def test_plain_files(s3, people, path):
    assert_same_rows(rows_of(f"s3://lake/{path}"), people)


def test_delta(s3, people):
    url, options = "s3://lake/delta", {"storage_options": {"allow_http": "true"}}
    write_deltalake(url, people[:0].drop_columns("visits"), partition_by=["region"], **options)
    write_deltalake(url, people, mode="append", schema_mode="merge", **options)
    DeltaTable(url, **options).delete("age > 60")
    assert_same_rows(rows_of(url), people.filter(pc.field("age") <= 60))


def test_iceberg(s3, people, tmp_path):
    old = people.rename_columns({"age": "years"})
    with iceberg_catalog(tmp_path, "s3://lake/iceberg") as catalog:
        table = catalog.create_table("crm.people", old.schema)
        table.append(old)
        table.update_schema().rename_column("years", "age").commit()
        table.delete("age > 60")
        [task] = table.scan().plan_files()
        delete_by_file(table, task.file, [0, 1])
    assert_same_rows(rows_of(table.metadata_location), people.filter(pc.field("age") <= 60)[2:])


@pytest.mark.parametrize(
    ("path", "code", "method"),
    [
        ("small", "ExpiredToken", "get_object"),
        ("sm*/*/*.parquet", "SlowDown", "list_objects_v2"),
        ("people.csv.gz", "AccessDenied", "get_object"),
    ],
)
def test_one_failed_request_is_the_stores_own_error(s3, monkeypatch, path, code, method):
    real = s3fs.S3FileSystem._call_s3

    async def call(self, called, *arguments, **options):
        if called == method and next(requests) == failing:
            raise translate_boto_error(
                ClientError({"Error": {"Code": code, "Message": code}}, called)
            )
        return await real(self, called, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", call)
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    requests, failing = count(), None
    rows_of(f"s3://lake/{path}", columns=["age"])
    total = next(requests)
    for failing in {0, total // 3, total // 2, total - 1}:  # noqa: B007
        requests = count()
        with pytest.raises(RunError, match=code), reporting_store_failures():
            rows_of(f"s3://lake/{path}", columns=["age"])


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


def test_a_job_file_that_the_store_fails_to_serve_may_be_retried(s3, monkeypatch):
    with pytest.raises(InputError, match="Can't read the job file"):
        Job.from_file("s3://lake/absent.toml")

    async def call(self, called, *arguments, **options):
        raise translate_boto_error(ClientError({"Error": {"Code": "SlowDown"}}, called))

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", call)
    with pytest.raises(RunError, match=r"absent\.toml"):
        Job.from_file("s3://lake/absent.toml")
