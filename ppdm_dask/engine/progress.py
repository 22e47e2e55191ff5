"""How far a pass has come, as log records that a terminal can draw as a bar."""

import logging
import time
from itertools import count

log = logging.getLogger("ppdm_dask")

QUIET_SECONDS = 1.0
SECONDS_BETWEEN_LINES = 10.0


class Progress:
    """Logs `progress=(title, done, total)` once a pass has lasted: at INFO only now and then."""

    def __init__(self, title: str, total: int) -> None:
        self.title, self.total = title, total
        self._done = count(1)
        self._started = time.monotonic()
        self._next_line = self._started + QUIET_SECONDS

    def advance(self) -> None:
        done, now = min(next(self._done), self.total), time.monotonic()
        if now < self._started + QUIET_SECONDS:
            return
        due = now >= self._next_line or done == self.total
        if due:
            self._next_line = now + SECONDS_BETWEEN_LINES
        state = (self.title, done, self.total)
        level = logging.INFO if due else logging.DEBUG
        log.log(level, "%s: %d of %d", *state, extra={"progress": state})
