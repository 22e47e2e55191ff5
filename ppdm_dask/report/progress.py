"""Progress on standard error: a bar on a terminal, and plain log lines anywhere else."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


class _Bar(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._display = Progress(console=Console(stderr=True), transient=True)
        self._task = self._display.add_task("")
        self._title = ""

    def emit(self, record: logging.LogRecord) -> None:
        title, done, total = record.__dict__["progress"]
        if title != self._title:
            self._title = title
            self._display.reset(self._task, description=title, total=total)
        self._display.update(self._task, completed=done)
        if done < total:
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
    handler = _Bar() if on_terminal else logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.setLevel(logging.DEBUG if on_terminal else logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        handler.close()
