"""Against moto's S3 server, on loopback."""

import json
import os
import uuid
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs

from ppdm_dask import InputError, Job, RunError, cluster, link, release
from ppdm_dask.engine import Runner
from ppdm_dask.location import Location
from ppdm_dask.publish import check_whole, object_store, staging_for
from ppdm_dask.publish.output import Manifest, write_part
from tests.support.gateway import DENIED, EXPIRED, HANG_UP, UNAVAILABLE, allow_all, gateway_to
from tests.support.processes import Cluster, start_release, wait_until
from tests.support.s3 import s3_server
from tests.support.tables import anyway

QUICK = ["--method", "svd", "--max-risk", "1", "--clusters", "2", "--sample", "200", "--overwrite"]
BEFORE_PUBLISHING = "ppdm_dask.publish.staging:Staging.seal"


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """The tests' own file system talks to moto, and the product through the gateway."""
    with (
        s3_server(tmp_path_factory.mktemp("moto")) as direct,
        pytest.MonkeyPatch.context() as patch,
    ):
        direct.connect()
        with gateway_to(os.environ["AWS_ENDPOINT_URL"]) as front:
            patch.setenv("AWS_ENDPOINT_URL", front.url)
            patch.setenv("AWS_MAX_ATTEMPTS", "1")
            patch.setattr(s3fs.S3FileSystem, "retries", 1)
            yield direct, front


@pytest.fixture
def s3(servers):
    return servers[0]


@pytest.fixture
def gateway(servers):
    yield servers[1]
    servers[1].rule = allow_all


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
    assert set(found) - {"_README.txt"} == {
        "_SUCCESS",
        "_ppdm.json",
        *json.loads(found["_ppdm.json"])["parts"],
    }
    assert len(pq.read_table(folder.removeprefix("s3://"), filesystem=s3)) == 6_000


def test_the_round_trip_on_a_cluster(s3, bucket, tmp_path, monkeypatch):
    monkeypatch.setattr("ppdm_dask.sources.blocks.BLOCK_ROWS", 2_000)
    key = f"{bucket}/key.json"
    with Cluster(tmp_path) as dask:
        dask.add_workers()
        job = Job(
            method="microaggregate+rotate",
            pseudonym="customer_id",
            key=key,
            report=f"{bucket}/r.json",
            scheduler=dask.address,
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
        if next(copies) == sum(name.startswith("part-") for name in before) - 1:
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

    def lose(staging, *arguments, **options):
        s3.pipe_file(f"{bucket}/{taken}", b"the other run's")
        real(staging, *arguments, **options)

    monkeypatch.setattr(object_store.Staging, "seal", lose)
    with pytest.raises(RunError, match="Another run"):
        release(f"{bucket}/lake", f"{bucket}/out", anyway(key=f"{bucket}/key.json"))
    assert s3.cat_file(f"{bucket}/{taken}") == b"the other run's"
    assert set(objects(s3, f"{bucket}/out")) <= {"_claim"}


def quick(**settings):
    return anyway(sample=200, **settings)


def test_a_report_never_replaces_a_key_but_may_replace_a_short_file(s3, bucket, lake, tmp_path):
    key = f"{bucket}/key.json"
    release(lake, tmp_path / "first", quick(key=key))
    before = s3.cat_file(key)
    with pytest.raises(InputError, match="replace a key"):
        release(lake, tmp_path / "second", quick(report=key))
    assert s3.cat_file(key) == before
    s3.pipe_file(f"{bucket}/r.json", b"{}")
    release(lake, tmp_path / "second", quick(report=f"{bucket}/r.json"))
    assert json.loads(s3.cat_file(f"{bucket}/r.json"))["published"]


@pytest.mark.parametrize("protected", ["everything", "parts", "old parts"])
def test_denied_deletes_leave_the_old_release_whole(s3, bucket, gateway, lake, protected):
    out = f"{bucket}/out"
    release(lake, out, quick())
    before = objects(s3, out)
    old = tuple(f"out/{name}" for name in before if name.startswith("part-"))
    kept = {"everything": "", "parts": "out/part-", "old parts": old}[protected]
    gateway.rule = lambda action, key: action == "DELETE" and key.startswith(kept) and DENIED
    with pytest.raises(RunError, match="AccessDenied"):
        release(lake, out, quick(overwrite=True))
    assert objects(s3, out) == before


def test_a_role_limited_to_prefixes_publishes(s3, bucket, gateway, lake):
    def rule(action, key):
        """Without the right to list the bucket, a missing key is denied, and not "not found"."""
        missing = action in ("HEAD", "GET") and not s3.isfile(f"{bucket}/{key}")
        return (missing or not key.startswith(("out/", "vault/"))) and DENIED

    gateway.rule = rule
    job = quick(key=f"{bucket}/vault/k.json", report=f"{bucket}/vault/r.json", overwrite=True)
    for _ in range(2):
        release(lake, f"{bucket}/out", job)
        assert_whole(s3, f"{bucket}/out")


@pytest.mark.parametrize("refusal", [DENIED, EXPIRED, UNAVAILABLE, HANG_UP], ids=str)
def test_a_failing_store_is_never_taken_for_an_empty_one(s3, bucket, gateway, lake, out, refusal):
    gateway.rule = lambda *_: refusal
    for dest, job in [(f"{bucket}/out", quick()), (out, quick(key=f"{bucket}/key.json"))]:
        with pytest.raises(RunError, match=bucket):
            release(lake, dest, job)
    place = Location.parse(f"{bucket}/lake")
    for question in (place.exists, place.names, place.read, place.stamp, place.remove):
        with pytest.raises(OSError, match=bucket) as caught:
            question()
        assert not isinstance(caught.value, FileNotFoundError)


def test_create_only_writes_and_removal(bucket):
    entry = Location.parse(f"{bucket}/ledger/[1]")
    assert (entry.exists(), entry.parent.names()) == (False, set())
    entry.write_private(b"first", replace=False)
    with pytest.raises(FileExistsError):
        entry.write_private(b"second", replace=False)
    assert (entry.read(), entry.parent.names()) == (b"first", {"[1]"})
    entry.remove()
    entry.remove()
    with pytest.raises(FileNotFoundError):
        entry.read()


def test_the_heartbeat_outlives_a_lost_connection(bucket, gateway, monkeypatch):
    monkeypatch.setattr(object_store, "BEAT_SECONDS", 0.01)
    staging = staging_for(Location.parse(f"{bucket}/out"), "release", False)
    with staging.open(Runner()):
        stamp, lost = staging.marker.stamp, []
        gateway.rule = lambda *_: lost.append(1) or HANG_UP
        wait_until(lambda: len(lost) > 5, seconds=10)
        gateway.rule = allow_all
        before = stamp()
        wait_until(lambda: stamp() != before, seconds=10)


def test_dest_is_no_glob(s3, bucket, lake):
    s3.pipe_file(f"{bucket}/out1/_claim", b"another folder's")
    for _ in range(2):
        release(lake, f"{bucket}/out[1]", quick(overwrite=True))
        assert_whole(s3, f"{bucket}/out[1]")
    assert s3.exists(f"{bucket}/out1/_claim")


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_notes_and_readme_are_published_and_replaced_with_the_parts(bucket, out, store):
    dest = Location.parse(out if store == "disk" else f"{bucket}/out")
    for tag, readme in [("a", "first"), ("b", "second"), ("c", None)]:
        staging = staging_for(dest, "release", True)
        with staging.open(Runner()) as folder:
            parts = write_part(folder, tag, pa.table({"x": [1.0, 2.0]}))
            staging.seal({"x": "private"}, parts, {"privacy": {"tag": tag, "no": None}}, readme)
            staging.publish()
        check_whole(dest)
        manifest = Manifest.read(dest)
        assert (manifest.rows, manifest.notes) == ([2], {"privacy": {"tag": tag, "no": None}})
        assert dest.names() - {"_README.txt"} == {"_SUCCESS", "_ppdm.json", *parts}
        text = dest / "_README.txt"
        assert (text.read().decode() if text.exists() else None) == readme
