"""A thread for each core, with BLAS and OpenMP held to one thread meanwhile."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_blas_limit = ExitStack()
_runs = 0


def thread_pool() -> ThreadPoolExecutor:
    """As large as Dask's own."""
    return ThreadPoolExecutor(dask.config.get("num_workers", None) or CPU_COUNT)


def in_threads[T](function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """Like `map`, on this machine's cores: for work on a sample, which no worker shares."""
    with thread_pool() as pool:
        return list(pool.map(function, *arguments))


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
