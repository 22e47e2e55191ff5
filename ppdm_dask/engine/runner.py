"""A pass over partitions as a Dask graph, run on this machine's cores."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, TypeVar

import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef

from ppdm_dask.engine.progress import Progress
from ppdm_dask.engine.sealed import Sealed
from ppdm_dask.engine.spill import Spill
from ppdm_dask.errors import RunError
from ppdm_dask.summary import merge

Item = TypeVar("Item")
T = TypeVar("T")

Send = Callable[[Any], dict[int, Any]]  # From an item to a parcel for each bucket.
Receive = Callable[[int, Any], Any]  # From a bucket and its merged parcels to a summary.

FAN_IN = 8


class Runner:
    def __init__(self, stop: threading.Event | None = None) -> None:
        self._stop = stop or threading.Event()

    def reduce(self, title: str, function: Callable[[Item], T], items: Sequence[Item]) -> T:
        """Summarise each item, and merge the summaries in order, in a tree of a fixed shape."""
        return self.reduce_then(title, function, items, [_unchanged])[0]

    def reduce_then(
        self,
        title: str,
        function: Callable[[Item], Any],
        items: Sequence[Item],
        finishers: Sequence[Callable[[Any], T]],
    ) -> list[T]:
        """Like `reduce`, but the summary stays on the workers, and each finisher reads it there."""
        with self.counting(title, len(items)) as advance:
            work = Sealed(function, advance)
            graph: dict[Any, Any] = {}

            def add(name: str, *call: Any) -> TaskRef:
                key = (f"ppdm_{name}-{work.token}", len(graph))
                graph[key] = Task(key, *call)
                return TaskRef(key)

            # As a task of its own, the function and what it holds reach each worker once.
            shared = add("plan", _unchanged, DataNode(None, work))
            level = [add("read", Sealed.__call__, shared, DataNode(None, item)) for item in items]
            while len(level) > 1:
                runs = [level[start : start + FAN_IN] for start in range(0, len(level), FAN_IN)]
                level = [add("merge", Sealed(_merge), *run) for run in runs]
            ends = [add("finish", Sealed(finisher), level[0]) for finisher in finishers]
            return self.get(graph, [end.key for end in ends])

    def shuffle(
        self, title: str, send: Send, items: Sequence[Any], receive: Receive, buckets: int
    ) -> Any:
        """The merged summaries. Parcels merge in the order of `items`, however they arrive."""
        with closing(Spill()) as spill:
            self.reduce(title, lambda i: spill.put(i, send(items[i])), range(len(items)))
            return self.reduce(
                "Gathering", lambda b: receive(b, merge(spill.get(b))), range(buckets)
            )

    def get(self, graph: Any, keys: list[Any], **_: Any) -> list[Any]:
        """Run a graph. This is a Dask scheduler, so any collection can be computed with it."""
        # Leaving the pool waits for running tasks, so none writes after a failure is cleared up.
        with ThreadPoolExecutor(dask.config.get("num_workers", None) or CPU_COUNT) as pool:
            return list(dask.threaded.get(graph, keys, pool=pool))

    @contextmanager
    def counting(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        """Yields what a task calls when it is done."""
        self.check_not_cancelled()
        yield partial(self._advance, Progress(title, total))

    def require_on_workers(self, test: Callable[[], bool], failure: str) -> None:
        """Fail unless `test` holds on every worker. Threads see what their own process sees."""

    def check_not_cancelled(self) -> None:
        if self._stop.is_set():
            raise RunError("The run was cancelled. Nothing was published.")

    def _advance(self, progress: Progress) -> None:
        self.check_not_cancelled()
        progress.advance()


def _unchanged(value: T) -> T:
    return value


def _merge(*parts: T) -> T:
    return merge(parts)
