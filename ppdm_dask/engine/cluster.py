"""The same passes on a dask.distributed cluster, which is checked first."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any

from dask.core import flatten
from distributed import Client, Future, KilledWorker, get_worker

from ppdm_dask.engine.progress import Progress
from ppdm_dask.engine.runner import Receive, Runner, Send
from ppdm_dask.engine.sealed import Sealed
from ppdm_dask.errors import RunError

CONNECT_SECONDS = 5
FIRST_WORKER_SECONDS = 5
NO_WORKER_SECONDS = 60
PROGRESS_TOPIC = "ppdm-progress"


def open_client(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise RunError(
            f"Can't connect to the Dask scheduler at {address}: {error.__cause__ or error}. "
            "Check the address and, for tls://, the certificates in Dask's configuration."
        ) from None


class ClusterRunner(Runner):
    def __init__(self, client: Client, stop: threading.Event | None = None) -> None:
        super().__init__(stop)
        self._client = client
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise RunError(
                "The Dask cluster has no workers. Start some with `dask worker ADDRESS`."
            ) from None
        self._check_versions()

    def shuffle(
        self, title: str, send: Send, items: Sequence[Any], receive: Receive, buckets: int
    ) -> Any:
        from ppdm_dask.engine import p2p  # dask.dataframe is slow to import.

        with self.counting(title, len(items) + buckets) as advance:
            return p2p.shuffle(send, items, receive, buckets, advance, self.get)

    def get(self, graph: Any, keys: list[Any], **_: Any) -> list[Any]:
        futures = self._client.get(graph, keys, sync=False)
        future: Future[Any] = self._client.submit(list, futures, pure=False)
        done, staffed_at = threading.Event(), time.monotonic()
        future.add_done_callback(lambda _: done.set())
        try:
            while not done.wait(0.5):
                self.check_not_cancelled()
                if self._client.nthreads():
                    staffed_at = time.monotonic()
                elif time.monotonic() - staffed_at > NO_WORKER_SECONDS:
                    raise RunError("Every worker has left the Dask cluster. Start some, and rerun.")
            return list(future.result())
        except KilledWorker:
            raise RunError("Workers kept dying on one task. Give them more memory.") from None
        except (CancelledError, OSError):
            raise RunError("The connection to the Dask scheduler was lost. Run again.") from None
        finally:
            for each in [future, *flatten(futures)]:
                each.release()

    @contextmanager
    def counting(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        self.check_not_cancelled()
        progress, name = Progress(title, total), uuid.uuid4().hex

        def heard(event: tuple[float, str]) -> None:
            if event[1] == name:
                progress.advance()

        self._client.subscribe_topic(PROGRESS_TOPIC, heard)
        yield partial(_announce, name)

    def require_on_workers(self, test: Callable[[], bool], failure: str) -> None:
        answers = self._client.run(Sealed(test), on_error="return")
        for worker, answer in answers.items():
            # A worker that has just died answers with an OSError, and will be given no tasks.
            if answer is not True and not isinstance(answer, OSError):
                cause = f" {answer}" if isinstance(answer, Exception) else ""
                raise RunError(f"The worker at {worker} {failure}{cause}")

    def _check_versions(self) -> None:
        # Nested, so that it travels by value to processes that lack this package.
        def versions() -> dict[str, str | None]:
            found: dict[str, str | None] = {}
            for package in ("ppdm_dask", "numpy", "pyarrow", "distributed"):
                try:
                    found[package] = getattr(__import__(package), "__version__", "unknown")
                except ImportError:
                    found[package] = None
            return found

        workers = self._client.run(versions, on_error="ignore")
        processes = {f"The worker at {address}": found for address, found in workers.items()}
        processes["The scheduler"] = self._client.run_on_scheduler(versions)
        for process, found in processes.items():
            for package, ours in versions().items():
                if found[package] != ours:
                    state = f"has version {found[package]} of" if found[package] else "lacks"
                    raise RunError(f"{process} {state} {package}. Install version {ours} there.")


def _announce(name: str) -> None:
    get_worker().log_event(PROGRESS_TOPIC, name)
