"""Progress on standard error: bars on a terminal, and plain log lines anywhere else."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.progress import Progress, TaskID


class _Bars(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._display = Progress(console=Console(stderr=True), transient=True)
        self._tasks: dict[tuple[str, int | None], TaskID] = {}

    def emit(self, record: logging.LogRecord) -> None:
        title, done, total = record.__dict__["progress"]
        if (title, total) not in self._tasks:
            self._tasks[title, total] = self._display.add_task(title, total=total)
        self._display.update(self._tasks[title, total], completed=done)
        if record.__dict__["is_last"]:
            self._display.remove_task(self._tasks.pop((title, total)))
        with suppress(OSError):  # A terminal that has gone must not fail the run.
            if self._tasks:
                self._display.start()
            else:
                self._display.stop()

    def close(self) -> None:
        self._display.stop()
        super().close()


@contextmanager
def showing_progress() -> Iterator[None]:
    log = logging.getLogger("ppdm_dask")
    on_terminal = sys.stderr.isatty()
    handler = _Bars() if on_terminal else logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.setLevel(logging.DEBUG if on_terminal else logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        handler.close()
