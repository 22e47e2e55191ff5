"""All or nothing: parts are written out of sight, and appear together."""

import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from ppdm_dask.engine import Runner
from ppdm_dask.errors import InputError, RunError
from ppdm_dask.location import Location
from ppdm_dask.publish.output import MANIFEST, SUCCESS, Manifest, Parts, Role, check_replaceable


class Staging(ABC):
    folder: Location  # Where workers write the parts.
    marker: Location  # A file beside them, which shows that a worker sees the same storage.

    def __init__(self, dest: Location, kind: str, overwrite: bool) -> None:
        self.dest, self.kind, self.overwrite = dest, kind, overwrite
        self.run_id = uuid.uuid4().hex
        dest.check_writable(f"the {kind}")
        if dest.store.isfile(dest.path):
            raise InputError(f"{dest} is a file. Choose a new or empty folder.")
        if dest.is_local and os.path.ismount(dest.path):
            raise InputError(
                f"{dest} is a mount point, which can't be replaced. Name a folder in it."
            )
        self._earlier = self._check_dest()

    @contextmanager
    def open(self, runner: Runner) -> Iterator[Location]:
        """Clear what killed runs left, make the folder for the parts, and remove it afterwards."""
        with self._held():
            runner.require_on_workers(
                self.marker.exists,
                f"can't see the destination {self.dest}. Use storage that all workers share.",
            )
            yield self.folder

    def seal(self, columns: dict[str, Role], parts: Parts) -> None:
        """Check that every part arrived whole, and describe them."""
        entries = self.folder.store.find(self.folder.path, detail=True)
        if {self.folder.at(path).name: info["size"] for path, info in entries.items()} != parts:
            raise RunError(f"The files staged for {self.dest} are incomplete. Run again.")
        self._manifest = Manifest(columns=columns, parts=sorted(parts))
        (self.folder / MANIFEST).write(self._manifest.model_dump_json(indent=2).encode())
        (self.folder / SUCCESS).write(b"")

    @abstractmethod
    def publish(self) -> None:
        """Put the sealed folder at the destination."""

    @abstractmethod
    def _held(self) -> AbstractContextManager[None]: ...

    def _published_names(self) -> set[str]:
        return self.dest.names()

    def _check_dest(self) -> str | None:
        names = self._published_names()
        check_replaceable(self.dest, names, self.kind, self.overwrite)
        return (self.dest / MANIFEST).stamp() if names else None

    def _check_still_ours(self) -> None:
        try:
            same = self._check_dest() == self._earlier
        except InputError:
            same = False
        if not same:
            raise self._lost_race()

    def _lost_race(self) -> RunError:
        return RunError(f"Another run wrote to {self.dest} first, so this one published nothing.")
