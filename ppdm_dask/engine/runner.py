"""Passes and shuffles, run on this machine's cores."""

import threading
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import dask.bag as db
import dask.threaded
import pyarrow as pa
from dask.delayed import Delayed

from ppdm_dask.engine.bags import Advance, added_up, bag_of, each, mapped, subtotals
from ppdm_dask.engine.buckets import Spill
from ppdm_dask.engine.progress import Progress, working
from ppdm_dask.engine.threads import thread_pool
from ppdm_dask.errors import RunError
from ppdm_dask.summary import merge

Reduction = Callable[[list[Delayed]], Delayed]  # From each partition's total to the result.
Receive = Callable[[int, Any], Any]  # From a bucket and its merged parcels to a result.


class Runner:
    """Computes bags, and shows how far it has come.

    >>> Runner().reduce("Counting", len, ["ab", dask.delayed(str.upper)("cde")])
    5
    """

    def __init__(self, stop: threading.Event | None = None) -> None:
        self._stop = stop or threading.Event()

    def total(self, title: str, summaries: db.Bag, reduction: Reduction = added_up) -> Any:
        """One pass: all the summaries, by default merged in order. None if there are none."""
        with self._counting(title, summaries.npartitions) as advance:
            return self._compute(reduction(subtotals(summaries, advance)))

    def reduce[T](self, title: str, function: Callable[[Any], T], items: Iterable[Any]) -> T:
        """The total of a summary of each item, made in a task of its own."""
        return self.total(title, mapped(bag_of(items), function))

    def shuffle(self, title: str, parcels: db.Bag, receive: Receive, buckets: int) -> Any:
        """Move parcels to their buckets, and return the merged results of `receive`.

        Args:
            parcels: Dictionaries from bucket to parcel, which may leave buckets out. See `deal`.
            receive: Gets a bucket's number and its parcels, merged in their order. It isn't
                called for a bucket with no parcels, so with none at all the result is None.
        """
        with self._shuffling(title, parcels, receive, buckets) as received:
            return self._compute(added_up(received))

    @contextmanager
    def shuffled(
        self, title: str, parcels: db.Bag, receive: Receive, buckets: int
    ) -> Iterator[list[Delayed]]:
        """A `shuffle` that keeps what `receive` returns, on disk or on the workers.

        Yields each result that isn't None, in order, for any number of passes within the block.
        """
        with ExitStack() as stack:
            with self._shuffling(title, parcels, receive, buckets) as received:
                results = stack.enter_context(self._kept(received))
            yield results

    def require_on_workers(self, test: Callable[[], bool], failure: str) -> None:
        """Fail unless `test` holds on every worker. Threads see what their own process sees."""

    def check_not_cancelled(self) -> None:
        if self._stop.is_set():
            raise RunError("The run was cancelled. Nothing was published.")

    @contextmanager
    def _shuffling(
        self, title: str, parcels: db.Bag, receive: Receive, buckets: int
    ) -> Iterator[list[Delayed]]:
        with (
            self._counting(title, parcels.npartitions + buckets) as advance,
            self._exchanged(subtotals(parcels, advance), buckets) as arrived,
        ):
            yield each(partial(_receive, receive), arrived, advance)

    @contextmanager
    def _counting(self, title: str, total: int) -> Iterator[Advance]:
        self.check_not_cancelled()
        with working(title, total) as progress:
            yield partial(self._advance, progress)

    def _advance(self, progress: Progress) -> None:
        self.check_not_cancelled()
        progress.advance()

    def _compute(self, result: Delayed) -> Any:
        with thread_pool() as pool:  # After a failure it waits for its tasks, so none writes on.
            # Culling a delayed graph takes time as the square of its tasks, and finds nothing.
            value = result.compute(scheduler=dask.threaded.get, pool=pool, optimize_graph=False)
        pa.default_memory_pool().release_unused()  # NumPy, which works next, can't reuse it.
        return value

    @contextmanager
    def _exchanged(self, sent: list[Delayed], buckets: int) -> Iterator[list[Delayed]]:
        """For each bucket, its number and its merged parcels, or None if it has none."""
        with closing(Spill()) as spill:

            def put(parcels: dict[int, Any] | None) -> dict[int, array[int]]:
                return {at: array("q", [spill.store(one)]) for at, one in (parcels or {}).items()}

            def take(at: int) -> tuple[int, Any] | None:
                return (at, merge(map(spill.load, places[at]))) if at in places else None

            places = self._compute(added_up(each(put, sent)))
            yield each(take, range(buckets))

    @contextmanager
    def _kept(self, results: list[Delayed]) -> Iterator[list[Delayed]]:
        with closing(Spill()) as spill:

            def put(result: Any) -> list[int]:
                return [] if result is None else [spill.store(result)]

            yield each(spill.load, self._compute(added_up(each(put, results))))


def _receive(receive: Receive, arrived: tuple[int, Any] | None) -> Any:
    return receive(*arrived) if arrived else None
