"""A thread for each core, with BLAS and OpenMP held to one thread meanwhile."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import dask
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_lock = threading.Lock()
_blas_limit = ExitStack()
_runs = 0


def thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_thread_count())


def map_on_threads(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Like `map`, for work on a table in memory, which may take only a millisecond.

    Starting threads would take as long. So this one does the work, and any idle helper joins in.
    """
    results = list(items)
    waiting = enumerate(results.copy())

    def work() -> None:
        try:
            for at, item in waiting:
                results[at] = function(item)
        finally:
            deque(waiting, maxlen=0)  # After a failure, nobody starts another item.

    threads = _thread_count()
    helpers = [_helpers(threads).submit(work) for _ in range(min(threads, len(results)) - 1)]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return results


def _thread_count() -> int:
    """As many as Dask's own scheduler would use."""
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


@cache
def _helpers(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads - 1)


if hasattr(os, "register_at_fork"):  # A forked process has none of its parent's threads.
    os.register_at_fork(after_in_child=_helpers.cache_clear)


@contextmanager
def one_thread_each() -> Iterator[None]:
    """BLAS has one limit for the whole process: the first run sets it, and the last restores it."""
    global _runs
    libraries = ThreadpoolController()
    with _lock:
        if not _runs:
            # Only the thread that set the limit can restore it, and this one may be gone by then.
            keeper = _blas_limit.enter_context(ThreadPoolExecutor(1))
            limit = keeper.submit(libraries.select(user_api="blas").limit, limits=1).result()
            _blas_limit.callback(keeper.submit, limit.__exit__, None, None, None)
        _runs += 1
    try:
        with libraries.select(user_api="openmp").limit(limits=1):  # Each thread has its own.
            yield
    finally:
        with _lock:
            _runs -= 1
            if not _runs:
                _blas_limit.close()
