"""Against moto's S3 server, on loopback."""

import json
import subprocess
import uuid
from itertools import count

import pyarrow.parquet as pq
import pytest
import s3fs

from ppdm_dask import InputError, Job, RunError, cluster, link, release
from ppdm_dask.publish import object_store
from tests.support.processes import BIN, Cluster, free_port, start_release, wait_until
from tests.support.tables import anyway

QUICK = ["--method", "svd", "--max-risk", "1", "--clusters", "2", "--sample", "200", "--overwrite"]
BEFORE_PUBLISHING = "ppdm_dask.publish.staging:Staging.seal"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("moto") / "log"
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "eu-west-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [BIN / "moto_server", "-H", "127.0.0.1", "-p", str(port)]
    with pytest.MonkeyPatch.context() as patch, log.open("w") as file:
        for name, value in environment.items():
            patch.setenv(name, value)
        server = subprocess.Popen(command, stdout=file, stderr=file)
        try:
            wait_until(lambda: "Running on" in log.read_text())
            yield s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
        finally:
            server.kill()
            server.wait()


@pytest.fixture
def bucket(s3, lakes, monkeypatch):
    monkeypatch.setattr(object_store, "LEASE_SECONDS", 3)
    name = uuid.uuid4().hex
    s3.mkdir(name, region_name="eu-west-1")
    s3.put(str(lakes / "same/hive_partitioned"), f"{name}/lake", recursive=True)
    return f"s3://{name}"


def objects(s3, folder):
    return {path.split("/", 2)[2]: s3.cat_file(path) for path in s3.find(folder)}


def assert_whole(s3, folder):
    found = objects(s3, folder)
    assert set(found) == {"_SUCCESS", "_ppdm.json", *json.loads(found["_ppdm.json"])["parts"]}
    assert len(pq.read_table(folder.removeprefix("s3://"), filesystem=s3)) == 6_000


def test_the_round_trip_on_a_cluster(s3, bucket, tmp_path, monkeypatch):
    monkeypatch.setattr("ppdm_dask.sources.blocks.BLOCK_ROWS", 2_000)
    key = f"{bucket}/key.json"
    with Cluster(tmp_path) as dask:
        dask.add_workers()
        job = Job(
            pseudonym="customer_id", key=key, report=f"{bucket}/r.json", scheduler=dask.address
        )
        release(f"{bucket}/lake", f"{bucket}/out/", job)
    assert_whole(s3, f"{bucket}/out")
    assert json.loads(s3.cat_file(f"{bucket}/r.json"))["published"]
    first = objects(s3, f"{bucket}/out")
    release(f"{bucket}/lake/*/*.parquet", f"{bucket}/out", Job(key=key, overwrite=True))
    assert objects(s3, f"{bucket}/out") == first
    cluster(f"{bucket}/out", f"{bucket}/labels", 3)
    assert link(f"{bucket}/lake", f"{bucket}/labels", f"{bucket}/linked", key).rows == 6_000


@pytest.mark.parametrize(
    "key", ["s3://B/out/k", "s3a://B/out/k", "s3://B//out/k", "s3://B/x/../out/k"]
)
def test_the_key_never_lands_under_dest(bucket, key):
    with pytest.raises(InputError, match="overlaps"):
        release(f"{bucket}/lake", f"{bucket}/out/", Job(key=key.replace("B", bucket[5:])))


def test_wrong_places_are_named(s3, bucket):
    with pytest.raises(InputError, match="doesn't exist"):
        release(f"{bucket}/nowhere", f"{bucket}/out")
    with pytest.raises(InputError, match="no bucket"):
        release(f"{bucket}/lake", "s3://no-such-bucket/out")
    s3.pipe_file(f"{bucket}/out/mine.txt", b"mine")
    with pytest.raises(InputError, match=r"mine\.txt"):
        release(f"{bucket}/lake", f"{bucket}/out", Job(overwrite=True))


@pytest.mark.parametrize("moment", [BEFORE_PUBLISHING, "s3fs:S3FileSystem._copy_basic"])
def test_a_killed_run_is_never_taken_for_whole_and_a_rerun_clears_up(s3, bucket, tmp_path, moment):
    lake, out = f"{bucket}/lake", f"{bucket}/out"
    release(lake, out, anyway("rotate"))
    before = objects(s3, out)
    process = start_release(lake, out, moment, tmp_path / "paused", *QUICK)
    process.kill()
    process.communicate()
    left = objects(s3, out)
    assert before.items() <= left.items() if moment == BEFORE_PUBLISHING else "_SUCCESS" not in left
    release(lake, out, anyway(overwrite=True))
    assert_whole(s3, out)


def test_a_failed_copy_puts_the_old_release_back(s3, bucket, monkeypatch, small_blocks):
    lake, out = f"{bucket}/lake", f"{bucket}/out"
    release(lake, out, anyway("rotate"))
    before, real, copies = objects(s3, out), s3fs.S3FileSystem._copy_basic, count()

    async def fail_the_last_part(*arguments, **options):
        if next(copies) == len(before) - 3:
            raise OSError("connection lost")
        await real(*arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_copy_basic", fail_the_last_part)
    with pytest.raises(RunError, match="connection lost"):
        release(lake, out, anyway(overwrite=True))
    assert objects(s3, out) == before


def test_a_second_run_sees_that_the_first_is_alive(s3, bucket, tmp_path):
    lake, out = f"{bucket}/lake", f"{bucket}/out"
    first = start_release(lake, out, BEFORE_PUBLISHING, tmp_path / "paused", *QUICK)
    with pytest.raises(RunError, match="Another run"):
        release(lake, out, anyway())
    (tmp_path / "paused").unlink()
    first.communicate(timeout=30)
    assert first.returncode == 0
    assert_whole(s3, out)


@pytest.mark.parametrize("taken", ["out/_claim", "key.json"])
def test_conditional_writes_settle_a_dead_heat(s3, bucket, monkeypatch, taken):
    real = object_store.Staging.seal

    def lose(staging, *arguments):
        s3.pipe_file(f"{bucket}/{taken}", b"the other run's")
        real(staging, *arguments)

    monkeypatch.setattr(object_store.Staging, "seal", lose)
    with pytest.raises(RunError, match="Another run"):
        release(f"{bucket}/lake", f"{bucket}/out", anyway(key=f"{bucket}/key.json"))
    assert s3.cat_file(f"{bucket}/{taken}") == b"the other run's"
    assert set(objects(s3, f"{bucket}/out")) <= {"_claim"}
