"""Against real `dask scheduler` and `dask worker` processes."""

import errno
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask
import dask.dataframe as dd
import pytest
from distributed import Client, LocalCluster, get_worker

from ppdm_dask import InputError, Job, RunError, compare, link, release
from ppdm_dask import cluster as label_rows
from ppdm_dask.engine import cluster as engine
from ppdm_dask.engine import connect
from ppdm_dask.engine.bags import Sealed, bag_of
from ppdm_dask.engine.progress import Progress
from tests.support.processes import Cluster, free_port, wait_until
from tests.support.tables import anyway, contents, grouped

pytestmark = [pytest.mark.usefixtures("small_blocks"), pytest.mark.judging("none")]


@pytest.mark.parametrize("method", ["svd+shear", "lu+noise", "microaggregate+rotate"])
@pytest.mark.judging("full")
def test_the_release_is_the_same_as_on_threads(cluster, lake, tmp_path, method):
    job = anyway(method, key=tmp_path / "key.json", keep="segment", sample=1_000, exact_ranks=True)
    remote = release(lake, tmp_path / "remote", job.updated(scheduler=cluster.address))
    local = release(lake, tmp_path / "local", job)
    assert contents(tmp_path / "remote") == contents(tmp_path / "local")
    assert (remote.distortion, remote.risk) == (local.distortion, local.risk)
    assert json.loads((tmp_path / "key.json").read_text())["secret"] not in cluster.log.read_text()


@pytest.mark.judging("full")
def test_every_command_takes_a_client_and_leaves_it_open(cluster, lake, tmp_path, out):
    key = tmp_path / "key.json"
    with Client(cluster.address, set_as_default=False) as client:
        release(lake, out, Job(pseudonym="customer_id", key=key), client=client)
        label_rows(out, tmp_path / "labels", 3, algorithm="em", client=client)
        assert (
            link(lake, tmp_path / "labels", tmp_path / "linked", key, client=client).rows == 6_000
        )
        assert compare(lake, ["svd"], Job(sample=500), client=client).rows == 6_000
        assert client.submit(abs, -1).result() == 1


def test_a_dataframe_that_names_the_p2p_shuffle_is_a_source(cluster, people, out):
    frame = dd.from_pandas(people[:1_000].to_pandas()[::-1].reset_index(drop=True), 3)
    # Sorted, because that shuffle gives a partition's rows in any order.
    shuffled = frame.set_index("customer_id", shuffle_method="p2p", npartitions=2)
    assert release(shuffled, out, anyway(sample=200, scheduler=cluster.address)).rows == 1_000


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_default_client_is_neither_used_nor_warned_of(cluster, lake, out):
    with Client(cluster.address) as client:
        before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        assert release(lake, out, anyway(sample=200)).published
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) == before


def test_bad_data_is_bad_input_and_no_value_is_logged(cluster, lakes, out):
    with pytest.raises(InputError, match="'balance'"):
        release(lakes / "changed/infinity", out, anyway(scheduler=cluster.address))
    with Client(cluster.address, set_as_default=False) as client:
        runner = engine.ClusterRunner(client)
        with pytest.raises(RunError, match="unexpected ValueError"):
            runner.reduce("Failing", int, ["a private value"])
    assert "unexpected ValueError" in cluster.log.read_text()
    assert "private value" not in cluster.log.read_text()
    assert "C00" not in cluster.log.read_text()


def test_errors_do_not_carry_the_original_along():
    with pytest.raises(RunError) as caught:
        Sealed(int)("a private value")
    assert caught.value.__context__ is None


def test_cancelling_stops_the_work(cluster, lake, tmp_path, out, monkeypatch):
    stop = threading.Event()
    monkeypatch.setattr(Progress, "advance", lambda self: self.title == "Sampling" and stop.set())
    with Client(cluster.address, set_as_default=False) as client:
        for where in (client, None):
            stop.clear()
            with pytest.raises(RunError, match="cancelled"):
                release(lake, out, client=where, stop=stop)
            assert not any(tmp_path.iterdir())
        wait_until(
            lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        )


def test_an_unreachable_scheduler(lake, out, monkeypatch):
    monkeypatch.setattr(engine, "CONNECT_SECONDS", 0.5)
    with pytest.raises(RunError, match="Can't connect to the Dask scheduler"):
        release(lake, out, Job(scheduler=f"tcp://127.0.0.1:{free_port()}"))


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("bare")) as scheduler_only:
        yield scheduler_only


@pytest.fixture
def idle(bare):
    yield bare
    with Client(bare.address, set_as_default=False) as client:
        for worker in bare.processes[1:]:
            worker.kill()
        wait_until(lambda: not client.nthreads())
        # Or each later worker would be slow to start.
        client.run_on_scheduler(
            lambda dask_scheduler: dask_scheduler.worker_plugins.pop("ppdm-imports", None)
        )


def test_no_workers(idle, lake, out):
    job = Job(scheduler=idle.address)
    with dask.config.set({"ppdm.worker-wait": "500ms"}):
        with pytest.raises(RunError, match=r"no workers for 0\.5 seconds.*DASK_PPDM__WORKER_WAIT"):
            release(lake, out, job)
        with dask.config.set({"ppdm.worker-wait": "soon"}), pytest.raises(InputError, match="90s"):
            release(lake, out, job)


def test_a_worker_that_is_slow_to_come_is_waited_for(idle, caplog, monkeypatch):
    """As under Gateway or Kubernetes, nothing tells the scheduler that one is coming."""

    def nine_minutes_later():
        wait_until(lambda: "Waiting up to 600 seconds for a Dask worker" in caplog.text, 10)
        clock.monotonic = lambda: time.monotonic() + 540
        idle.add_workers()

    monkeypatch.setattr(engine, "time", clock := SimpleNamespace(monotonic=time.monotonic))
    caplog.set_level("INFO", "ppdm_dask")
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(nine_minutes_later)
        with connect(idle.address) as runner:
            assert runner.reduce("Counting", len, ["ab", "c"]) == 3
        coming.result()


def test_the_wait_for_a_worker_can_be_cancelled(idle):
    threading.Timer(0.7, (stop := threading.Event()).set).start()
    with pytest.raises(RunError, match="cancelled"), connect(idle.address, stop=stop):
        pass


@pytest.mark.parametrize(
    ("stand_in", "message"),
    [("raise ImportError", "lacks ppdm_dask"), ("__version__ = '0.0.1'", "version 0.0.1 of")],
)
def test_workers_without_this_package(idle, lake, tmp_path, out, stand_in, message):
    (tmp_path / "ppdm_dask.py").write_text(stand_in)
    idle.add_workers(env={"PYTHONPATH": str(tmp_path)}, prefix=[])
    with pytest.raises(RunError, match=message):
        release(lake, out, Job(scheduler=idle.address))


def test_workers_on_another_disk(idle, lake, tmp_path):
    """The worker gets a mount namespace of its own, in which one folder is empty."""
    ours = tmp_path / "ours"
    shutil.copytree(lake, ours / "lake")
    hide = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', ours]
    if not shutil.which("unshare") or subprocess.run([*hide, "true"]).returncode:
        pytest.skip("this machine has no mount namespaces")
    idle.add_workers(prefix=hide)
    with pytest.raises(RunError, match="can't see the source"):
        release(ours / "lake", tmp_path / "out", Job(scheduler=idle.address))
    with pytest.raises(RunError, match="can't see the destination"):
        release(lake, ours / "out", Job(scheduler=idle.address))
    assert os.listdir(ours) == ["lake"]


@pytest.mark.slow
def test_a_worker_killed_in_each_pass_changes_nothing(idle, lakes, tmp_path, monkeypatch):
    lake, job = (
        lakes / "same/many_files",
        grouped(keep="segment", key=tmp_path / "k.json", sample=2_000),
    )
    monkeypatch.setattr("ppdm_dask.sources.blocks.BLOCK_ROWS", 100)
    release(lake, tmp_path / "calm", job)
    idle.add_workers()
    doomed = dict(zip(["Sampling", "Counting groups", "Writing"], idle.add_workers(3), strict=True))
    monkeypatch.setattr(
        Progress, "advance", lambda p: p.title in doomed and doomed.pop(p.title).kill()
    )
    release(lake, tmp_path / "stormy", job.updated(scheduler=idle.address))
    assert not doomed
    assert contents(tmp_path / "stormy") == contents(tmp_path / "calm")


@pytest.mark.slow
def test_a_late_worker_has_imported_dataframes_before_its_first_task(idle):
    """Were that left to its threads, two of them could do it at once."""
    idle.add_workers(prefix=[])
    with Client(idle.address, set_as_default=False) as client, connect(None, client) as runner:
        assert runner.shuffle("Dealing", bag_of([{0: 1}, {0: 2}]), lambda _, n: n, 1) == 3
        idle.add_workers(prefix=[])
        imported = client.run(lambda: "dask.dataframe" in sys.modules)
    assert list(imported.values()) == [True, True]


def test_kept_buckets_outlive_the_worker_that_held_them(idle):
    [doomed], parcels = idle.add_workers(), bag_of({n % 2: [n]} for n in range(6))
    with (
        connect(idle.address) as runner,
        runner.shuffled("Dealing", parcels, lambda _, n: n, 2) as kept,
    ):
        doomed.kill()
        idle.add_workers()
        assert runner.reduce("Reading", list, kept) == [0, 2, 4, 1, 3, 5]


def test_a_worker_that_is_paused_for_memory_ends_the_run(idle, monkeypatch):
    def outgrow_the_limit(_):
        get_worker().memory_manager.memory_limit = 1
        time.sleep(0.3)

    monkeypatch.setattr(engine, "PAUSED_SECONDS", 0.4)
    idle.add_workers()
    watchdog = threading.Timer(20, (stop := threading.Event()).set)
    watchdog.start()
    with connect(idle.address, stop=stop) as runner, pytest.raises(RunError, match="of memory"):
        runner.reduce("Growing", outgrow_the_limit, range(50))
    watchdog.cancel()


def test_a_full_disk_under_a_clusters_shuffle(idle):
    def fill_the_disk():
        from distributed.shuffle._disk import DiskShardsBuffer

        def write(*_):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        DiskShardsBuffer._write_frames = write

    idle.add_workers()
    with Client(idle.address, set_as_default=False) as client, connect(None, client) as runner:
        client.run(fill_the_disk)
        with pytest.raises(RunError, match="disk space"):
            runner.shuffle("Dealing", bag_of([{0: 1}, {0: 2}]), lambda _, n: n, 1)


def test_a_failure_in_the_shuffle_is_named(idle):
    def fail():
        from distributed.shuffle._disk import DiskShardsBuffer

        def read(*_):
            raise ZeroDivisionError("a private value")

        DiskShardsBuffer.read = read

    idle.add_workers()
    with Client(idle.address, set_as_default=False) as client, connect(None, client) as runner:
        client.run(fail)
        with pytest.raises(RunError, match=r"shuffle.*ZeroDivisionError") as caught:
            runner.shuffle("Dealing", bag_of([{0: 1}, {0: 2}]), lambda _, n: n, 1)
    assert "private value" not in str(caught.value)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
def test_a_full_disk_under_a_local_shuffle(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir: open("/dev/full", "rb+"))  # noqa: SIM115
    with connect(None) as runner, pytest.raises(RunError, match="DASK_TEMPORARY_DIRECTORY"):
        runner.shuffle("Dealing", bag_of([{0: 1}, {0: 2}]), lambda _, n: n, 1)


def test_a_closed_client(cluster, lake, out):
    with Client(cluster.address, set_as_default=False) as client:
        pass
    with pytest.raises(RunError, match="closed"):
        release(lake, out, anyway(), client=client)


def test_an_adaptive_cluster_grows_from_no_workers(lake, out):
    where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, **where) as adaptive:
        adaptive.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        job = anyway(scheduler=adaptive.scheduler_address, sample=200)
        assert release(lake, out, job).published


def test_tls_through_dasks_configuration(lake, tmp_path, out):
    with Cluster.with_tls(tmp_path) as secure:
        secure.add_workers()
        job = anyway(scheduler=secure.address)
        with pytest.raises(RunError, match="certificates"):
            release(lake, out, job)
        with dask.config.set(secure.settings):
            assert release(lake, out, job).published
