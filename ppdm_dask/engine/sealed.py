"""Keeping data values and keys out of Dask's task names and logs."""

import traceback
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ppdm_dask.errors import PpdmError, RunError, is_store_failure, store_failure


@dataclass(frozen=True, eq=False)
class Sealed:
    """A task's function. Dask sees a random name for it, and only errors that we worded."""

    function: Callable[..., Any] = field(repr=False)
    when_done: Callable[[], None] | None = field(default=None, repr=False)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __dask_tokenize__(self) -> str:
        return self.token

    def __call__(self, *arguments: Any) -> Any:
        try:
            result = self.function(*arguments)
        except Exception as error:
            failure = explained(error)
        else:
            if self.when_done:
                self.when_done()
            return result
        raise failure  # Outside the handler, so that the original doesn't travel as its context.


def explained(error: Exception) -> PpdmError:
    """The error without the text of library exceptions, which may quote a value."""
    if isinstance(error, PpdmError):
        return type(error)(*error.args)
    if is_store_failure(error):
        return store_failure(error)
    if isinstance(error, MemoryError):
        return RunError("The run ran out of memory. Lower --sample, or use fewer threads.")
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    trail = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return RunError(f"The run failed with an unexpected {type(error).__name__} at {trail}.")
