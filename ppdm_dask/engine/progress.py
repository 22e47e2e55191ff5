"""How far the work has come, as log records that a terminal can draw as bars."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("ppdm_dask")

QUIET_SECONDS = 1.0
SECONDS_BETWEEN_TICKS = 1.0
SECONDS_BETWEEN_LINES = 10.0


class Progress:
    """Logs `progress=(title, done, total)` once the work has lasted: at INFO only now and then.

    Work in this process has no tasks to count, so its `total` is None.
    """

    def __init__(self, title: str, total: int | None) -> None:
        self.title, self.total = title, total
        self._done, self._is_over, self._lock = 0, False, threading.Lock()
        self._started = time.monotonic()
        self._next_line = self._started + QUIET_SECONDS

    def advance(self) -> None:
        with self._lock:
            self._done = min(self._done + 1, self.total or 0)  # A task may run twice.
            is_last = self._done == self.total
        self.report(is_last)

    def report(self, is_last: bool = False) -> None:
        with self._lock:
            now, was_over = time.monotonic(), self._is_over
            self._is_over |= is_last
            if was_over or now < self._started + QUIET_SECONDS:
                return
            is_due = self._done == self.total if is_last else now >= self._next_line
            if is_due:
                self._next_line = now + SECONDS_BETWEEN_LINES
            state = (
                f"{self._done} of {self.total}" if self.total else f"{now - self._started:.0f} s"
            )
            extra = {"progress": (self.title, self._done, self.total), "is_last": is_last}
            level = logging.INFO if is_due else logging.DEBUG
            log.log(level, "%s: %s", self.title, state, extra=extra)


@contextmanager
def working(title: str, total: int | None = None) -> Iterator[Progress]:
    """Reports every second, so that even one long task shows. It serves as a decorator too."""
    progress, is_over = Progress(title, total), threading.Event()

    def tick() -> None:
        while not is_over.wait(SECONDS_BETWEEN_TICKS):
            progress.report()

    threading.Thread(target=tick, daemon=True).start()
    try:
        yield progress
    finally:
        is_over.set()
        progress.report(is_last=True)
