"""Against emulators of S3, Azure and Google Cloud Storage, on loopback."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ppdm_dask import InputError, Job, RunError, link, release
from ppdm_dask import cluster as label_rows
from ppdm_dask.engine import Runner
from ppdm_dask.location import Location
from ppdm_dask.publish import check_whole, object_store, staging_for
from ppdm_dask.publish.output import Manifest, write_part
from tests.support.gateway import (
    ANSWER_LOST,
    CONFLICT,
    DENIED,
    EXPIRED,
    HANG_UP,
    SENT_TWICE,
    UNAVAILABLE,
    allow_all,
)
from tests.support.processes import Cluster, start_release, wait_until
from tests.support.tables import anyway, save

pytestmark = pytest.mark.judging("none")

QUICK = ["--method", "svd", "--max-risk", "1", "--clusters", "2", "--sample", "200", "--overwrite"]
BEFORE_PUBLISHING = "ppdm_dask.publish.staging:Staging.seal"
WHILE_COPYING = "ppdm_dask.location:Location.copy_to"


def only_on(*schemes):
    return pytest.mark.parametrize("store", schemes, indirect=True)


def quick(**settings):
    return anyway(sample=200, **settings)


def objects(store, folder):
    above = f"{folder.partition('://')[2]}/"
    return {
        path.removeprefix(above): store.files.cat_file(path) for path in store.files.find(folder)
    }


def assert_whole(store, folder, rows=6_000):
    found = objects(store, folder)
    parts = json.loads(found["_ppdm.json"])["parts"]
    assert set(found) - {"_README.txt"} == {"_SUCCESS", "_ppdm.json", *parts}
    assert sum(len(pq.read_table(pa.BufferReader(found[part]))) for part in parts) == rows


def publish(dest, tag, parts=1, **sealed):
    """Two rows in each part."""
    staging = staging_for(Location.parse(dest), "release", True)
    with staging.open(Runner()) as folder:
        written = {}
        for part in range(parts):
            written |= write_part(folder, f"{tag}{part}", pa.table({"x": [1.0, 2.0]}))
        staging.seal({"x": "private"}, written, **sealed)
        staging.publish()
    return written


@pytest.fixture(scope="module")
def cluster(stores, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        running.add_workers()
        yield running


@pytest.mark.slow
def test_the_round_trip_on_a_cluster(store, bucket, cluster, people, tmp_path):
    for file in save(tmp_path, people, 2).iterdir():
        store.files.pipe_file(f"{bucket}/lake/day=1/{file.name}", file.read_bytes())
    key, out, on_cluster = f"{bucket}/key.json", f"{bucket}/out", {"scheduler": cluster.address}
    store.files.pipe_file(
        f"{bucket}/job.toml", b'key = "key.json"\nreport = "r.json"\nsample = 500'
    )
    job = Job.from_file(f"{bucket}/job.toml").updated(pseudonym="customer_id", clusters=3)
    rows = release(f"{bucket}/lake", f"{out}/", job.updated(**on_cluster)).rows
    assert_whole(store, out, rows)
    assert json.loads(store.files.cat_file(f"{bucket}/r.json"))["published"]
    first = objects(store, out)
    assert release(f"{bucket}/lake", out, job.updated(overwrite=True)).privacy.replayed
    assert objects(store, out) == first
    label_rows(out, f"{bucket}/labels", 3, **on_cluster)
    link(f"{bucket}/lake/*/*.parquet", f"{bucket}/labels", f"{bucket}/linked", key, **on_cluster)
    assert_whole(store, f"{bucket}/linked")


def test_the_key_never_lands_under_dest(store, bucket, lake):
    name = bucket.partition("://")[2]
    aliases = {
        "s3": [f"s3a://{name}"],
        "az": [f"abfs://{name}", f"abfss://{name}@testing.dfs.core.windows.net"],
        "gs": [f"gcs://{name}"],
    }
    for above in [bucket, f"{bucket}/", f"{bucket}/x/..", *aliases[store.scheme]]:
        with pytest.raises(InputError, match="overlaps"):
            release(lake, f"{bucket}/out/", Job(key=f"{above}/out/k"))


def test_wrong_places_are_named(store, bucket, lake):
    with pytest.raises(InputError, match="doesn't exist"):
        release(f"{bucket}/nowhere", f"{bucket}/out")
    with pytest.raises(InputError, match="no bucket"):
        release(lake, f"{store.scheme}://no-such-bucket/out")
    store.files.pipe_file(f"{bucket}/out/mine.txt", b"mine")
    with pytest.raises(InputError, match=r"mine\.txt"):
        release(lake, f"{bucket}/out", Job(overwrite=True))


@pytest.mark.parametrize(
    ("store", "moment"),
    [("s3", BEFORE_PUBLISHING), *((scheme, WHILE_COPYING) for scheme in ("s3", "az", "gs"))],
    indirect=["store"],
)
@pytest.mark.slow
def test_a_killed_run_is_never_taken_for_whole_and_a_rerun_clears_up(
    store, bucket, lake, tmp_path, monkeypatch, moment
):
    out = f"{bucket}/out"
    publish(out, "a")
    before = objects(store, out)
    process = start_release(lake, out, moment, tmp_path / "paused", *QUICK)
    process.kill()
    process.communicate()
    left = objects(store, out)
    assert before.items() <= left.items() if moment == BEFORE_PUBLISHING else "_SUCCESS" not in left
    monkeypatch.setattr(object_store, "BEAT_SECONDS", 0.2)
    monkeypatch.setattr(object_store, "LEASE_SECONDS", 0.2)
    publish(out, "b", parts=2)
    assert_whole(store, out, 4)


def test_a_failed_copy_puts_the_old_release_back(store, bucket):
    publish(f"{bucket}/out", "a", parts=3)
    before = objects(store, f"{bucket}/out")
    last = ("PUT", "out/part-b2.parquet")
    store.gateway.rule = lambda *request: request == last and UNAVAILABLE
    with pytest.raises(RunError, match="ServiceUnavailable"):
        publish(f"{bucket}/out", "b", parts=3)
    assert objects(store, f"{bucket}/out") == before


def test_a_second_run_sees_that_the_first_is_alive(store, bucket, monkeypatch):
    monkeypatch.setattr(object_store, "BEAT_SECONDS", 0.05)
    first = staging_for(Location.parse(f"{bucket}/out"), "release", False)
    with first.open(Runner()) as folder:
        parts = write_part(folder, "a", pa.table({"x": [1.0]}))
        with pytest.raises(RunError, match="Another run is writing"):
            publish(f"{bucket}/out", "b")
        first.seal({"x": "private"}, parts)
        first.publish()
    assert_whole(store, f"{bucket}/out", 1)


@pytest.mark.parametrize("prize", ["_claim", "key.json"])
def test_of_two_runs_in_a_dead_heat_one_wins_and_the_other_says_so(
    store, bucket, lake, monkeypatch, prize
):
    both, real = threading.Barrier(2, timeout=30), object_store.ObjectStaging._clear_abandoned

    def start_together(staging):
        real(staging)
        both.wait()

    def finish_together(action, key):
        if action == "PUT" and key.endswith(prize) and next(writes) < 2:
            both.wait()

    writes, store.gateway.rule = count(), finish_together
    monkeypatch.setattr(object_store.ObjectStaging, "_clear_abandoned", start_together)
    places = [f"{bucket}/out"] * 2 if prize == "_claim" else [f"{bucket}/one", f"{bucket}/two"]
    job = Job(key=f"{bucket}/key.json" if prize == "key.json" else None, sample=200, clusters=2)
    with ThreadPoolExecutor(2) as pool:
        runs = {pool.submit(release, lake, place, job): place for place in places}
    [winner], [loser] = ([r for r in runs if bool(r.exception()) == lost] for lost in (False, True))
    with pytest.raises(RunError, match="Another run"):
        loser.result()
    assert_whole(store, runs[winner], winner.result().rows)
    if prize == "key.json":
        assert not objects(store, runs[loser])
        owners = {name.partition("-")[0] for name in objects(store, f"{bucket}/key.json.ledger")}
        assert owners == {winner.result().key_fingerprint}


@pytest.mark.parametrize(
    ("store", "fate"),
    [("s3", ANSWER_LOST), ("s3", CONFLICT), *((each, SENT_TWICE) for each in ("s3", "az", "gs"))],
    indirect=["store"],
    ids=str,
)
def test_no_key_entry_fit_or_claim_is_lost_with_an_answer(store, bucket, lake, fate):
    met = set()

    def once_for_each_file(action, key):
        is_create_only = key.endswith((".json", "_claim")) and not key.endswith("_ppdm.json")
        if action == "PUT" and is_create_only and key not in met:
            met.add(key)
            return fate
        return None

    store.gateway.rule = once_for_each_file
    job = Job(key=f"{bucket}/key.json", sample=200, clusters=2, overwrite=True)
    release(lake, f"{bucket}/out", job)
    assert len(met) == 4
    privacy = release(lake, f"{bucket}/out", job).privacy
    assert (privacy.replayed, privacy.batches) == (True, 1)


def test_a_report_never_replaces_a_key_but_may_replace_a_short_file(store, bucket, lake, tmp_path):
    key = f"{bucket}/key.json"
    store.files.pipe_file(f"{bucket}/r.json", b"{}")
    release(lake, tmp_path / "first", quick(key=key, report=f"{bucket}/r.json"))
    assert json.loads(store.files.cat_file(f"{bucket}/r.json"))["published"]
    before = store.files.cat_file(key)
    with pytest.raises(InputError, match="replace a key"):
        release(lake, tmp_path / "second", quick(report=key))
    assert store.files.cat_file(key) == before


@pytest.mark.parametrize("protected", ["", "out/part-", "out/part-a0"])
def test_denied_deletes_leave_the_old_release_whole(store, bucket, protected):
    publish(f"{bucket}/out", "a")
    before = objects(store, f"{bucket}/out")
    store.gateway.rule = lambda verb, key: verb == "DELETE" and key.startswith(protected) and DENIED
    need = "" if protected.endswith("a0") else "right to delete.*"
    with pytest.raises(RunError, match=f"{need}AccessDenied"):
        publish(f"{bucket}/out", "b")
    assert objects(store, f"{bucket}/out") == before


def test_a_role_limited_to_prefixes_publishes(store, bucket, lake):
    def rule(action, key):
        """Without the right to list the bucket, S3 denies a missing key, and not "not found"."""
        asks = store.scheme == "s3" and action in ("HEAD", "GET")
        is_missing = asks and not store.files.isfile(f"{bucket}/{key}")
        is_kept = action == "DELETE" and key.startswith("vault/")
        folder = f"{key}/" if store.scheme == "az" else key  # A right to one covers its own name.
        is_outside = not folder.startswith(("out/", "vault/"))
        is_outside &= (store.scheme, action) != ("gs", "LIST")  # That right is for a whole bucket.
        return (is_missing or is_kept or is_outside) and DENIED

    store.gateway.rule = rule
    files = {"key": f"{bucket}/vault/k.json", "report": f"{bucket}/vault/r.json"}
    for _ in range(2):
        report = release(
            lake, f"{bucket}/out", Job(sample=200, clusters=2, overwrite=True, **files)
        )
    assert_whole(store, f"{bucket}/out", report.rows)


@pytest.mark.parametrize("refusal", [DENIED, EXPIRED, UNAVAILABLE, HANG_UP], ids=str)
def test_a_failing_store_is_never_taken_for_an_empty_one(store, bucket, lake, out, refusal):
    store.gateway.rule = lambda *_: refusal
    name = bucket.partition("://")[2]
    for dest, job in [(f"{bucket}/out", quick()), (out, quick(key=f"{bucket}/key.json"))]:
        with pytest.raises(RunError, match=name):
            release(lake, dest, job)
    place = Location.parse(f"{bucket}/lake")
    for question in (place.exists, place.names, place.files, place.read, place.stamp, place.remove):
        with pytest.raises(OSError, match=name) as caught:
            question()
        assert not isinstance(caught.value, FileNotFoundError)


def test_a_failed_upload_names_the_part_and_the_cause(store, bucket):
    store.gateway.rule = lambda action, key: action == "PUT" and "part-" in key and DENIED
    with pytest.raises(RunError, match=r"AccessDenied.*part-a0\.parquet"):
        publish(f"{bucket}/out", "a")
    assert not objects(store, f"{bucket}/out")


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


@only_on("s3")
def test_a_conflict_that_never_ends_is_no_lost_race(store, bucket, monkeypatch):
    monkeypatch.setattr("ppdm_dask.location.CONFLICT_TRIES", 2)
    store.gateway.rule = lambda action, _: action == "PUT" and CONFLICT
    with pytest.raises(OSError, match="conflict") as caught:
        Location.parse(f"{bucket}/entry").write_private(b"ours", replace=False)
    assert not isinstance(caught.value, FileExistsError)


def test_the_heartbeat_outlives_a_lost_connection(store, bucket, monkeypatch):
    monkeypatch.setattr(object_store, "BEAT_SECONDS", 0.01)
    staging = staging_for(Location.parse(f"{bucket}/out"), "release", False)
    with staging.open(Runner()):
        stamp, lost = staging.marker.stamp, []
        store.gateway.rule = lambda *_: lost.append(1) or HANG_UP
        wait_until(lambda: len(lost) > 9, seconds=10)
        store.gateway.rule = allow_all
        before = stamp()
        wait_until(lambda: stamp() != before, seconds=10)


def test_dest_is_no_glob_and_no_prefix(store, bucket):
    others = [f"{bucket}/a/{name}" for name in ("out1/_claim", "out[1]2/_claim", "out[1].json")]
    for other in others:
        store.files.pipe_file(other, b"another's")
    for tag in "ab":
        publish(f"{bucket}/a/out[1]", tag)
    assert_whole(store, f"{bucket}/a/out[1]", 2)
    assert all(map(store.files.exists, others))


def assert_notes_and_readme_are_replaced_with_the_parts(place):
    dest = Location.parse(place)
    for tag, readme in [("a", "first"), ("b", "second"), ("c", None)]:
        notes = {"privacy": {"tag": tag, "no": None}}
        parts = publish(place, tag, notes=notes, readme=readme)
        check_whole(dest)
        manifest = Manifest.read(dest)
        assert (manifest.rows, manifest.notes) == ([2], notes)
        assert dest.names() - {"_README.txt"} == {"_SUCCESS", "_ppdm.json", *parts}
        text = dest / "_README.txt"
        assert (text.read().decode() if text.exists() else None) == readme


def test_notes_and_readme_in_a_store(bucket):
    assert_notes_and_readme_are_replaced_with_the_parts(f"{bucket}/out")


def test_notes_and_readme_on_a_disk(out):
    assert_notes_and_readme_are_replaced_with_the_parts(out)


@only_on("az")
def test_a_copy_that_azure_finishes_later_is_waited_for(store, bucket, monkeypatch):
    """Azurite always copies at once, so the empty file of a pending copy is imitated."""

    def pending(source, target):
        store.files.pipe_file(target, b"")
        if finishes:
            threading.Timer(0.3, store.files.cp_file, [source, target]).start()

    finishes, out = True, f"{bucket}/out"
    monkeypatch.setattr(Location.parse(out).store, "cp_file", pending)
    publish(out, "a")
    assert_whole(store, out, 2)
    finishes = False
    monkeypatch.setattr("ppdm_dask.location.COPY_SECONDS", 0)
    with pytest.raises(RunError, match="didn't finish copying"):
        publish(out, "a")
    assert "_SUCCESS" not in objects(store, out)


@only_on("az")
def test_folders_of_a_hierarchical_namespace_are_removed(store, bucket):
    """Azurite has none, so they are imitated by the marked blobs as which Azure lists them."""
    container = bucket.partition("://")[2]
    staging = staging_for(Location.parse(f"{bucket}/out"), "release", False)
    with staging.open(Runner()) as folder:
        for each in (folder, folder.parent):
            store.files.open(each.path, "wb", metadata={"hdi_isfolder": "true"}).close()
        staging.seal({"x": "private"}, write_part(folder, "a", pa.table({"x": [1.0]})))
        staging.publish()
    names = {"_SUCCESS", "_ppdm.json", "part-a.parquet"}
    assert set(store.files.ls(f"{bucket}/out")) == {f"{container}/out/{name}" for name in names}


@only_on("az")
def test_an_azure_url_keeps_its_account_and_one_that_adlfs_misreads_is_refused(bucket, lake):
    url = "abfss://lake@testing.dfs.core.windows.net/people"
    assert str(Location.parse(url) / "_SUCCESS") == f"{url}/_SUCCESS"
    with pytest.raises(InputError, match="'#'"):
        Location.parse(f"{url}#2")
    for name in ("2026-01-01T00:00:00Z", "out[1]"):
        with pytest.raises(InputError, match="colon or a bracket"):
            release(lake, f"{bucket}/{name}")
