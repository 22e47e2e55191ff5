"""Publishing in an object store, which has neither a folder rename nor locks."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

from ppdm_dask.errors import RunError
from ppdm_dask.publish.output import MANIFEST, PART, SUCCESS, Manifest
from ppdm_dask.publish.staging import Staging

STAGING = "_staging-"
CLAIM = "_claim"
BEAT_SECONDS = 1.0
LEASE_SECONDS = 10.0


class ObjectStaging(Staging):
    """A run rewrites its marker every second, so a marker that stands still has lost its run."""

    @contextmanager
    def _held(self) -> Iterator[None]:
        self._clear_abandoned()
        home = self.dest / (STAGING + self.run_id)
        self.folder, self.marker = home / "_new", home / "_running"
        self.marker.write(b"")
        finished = threading.Event()
        heart = threading.Thread(target=self._beat, args=[finished], daemon=True)
        heart.start()
        try:
            yield
        finally:
            finished.set()
            heart.join()
            self._remove([home.name])

    def publish(self) -> None:
        try:
            (self.dest / CLAIM).write_private(self.run_id.encode(), replace=False)
        except FileExistsError:
            raise self._lost_race() from None
        try:
            self._check_still_ours()
            self._remove([SUCCESS])
            parts = self._manifest.parts
            staged, final = (
                [(at / name).path for name in parts] for at in (self.folder, self.dest)
            )
            self.dest.store.copy(staged, final, on_error="raise")
            self.dest.store.cp_file((self.folder / MANIFEST).path, (self.dest / MANIFEST).path)
        finally:
            self._settle()

    def _settle(self) -> None:
        """Leave DEST whole, as its manifest describes it, be that the old one or the new."""
        names = self.dest.names()
        if SUCCESS not in names:
            whole = {MANIFEST, *Manifest.read(self.dest).parts} if MANIFEST in names else set()
            whole = whole if whole <= names else set()
            self._remove(filter(_is_ours, names - whole))
            if whole:
                (self.dest / SUCCESS).write(b"")
        self._remove([CLAIM])

    def _published_names(self) -> set[str]:
        names = self.dest.names()
        half_done = CLAIM in names and SUCCESS not in names
        return {
            name
            for name in names - {CLAIM}
            if not name.startswith(STAGING) and not (half_done and _is_ours(name))
        }

    def _clear_abandoned(self) -> None:
        names = self.dest.names()
        homes = [name for name in names if name.startswith(STAGING)]

        def pulses() -> list[str | None]:
            return [(self.dest / home / "_running").stamp() for home in homes]

        before, deadline = pulses(), time.monotonic() + LEASE_SECONDS
        while any(before) and time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 2)
            if pulses() != before:
                raise RunError(f"Another run is writing to {self.dest}, so this one stopped.")
        self._remove(homes)
        if CLAIM in names:
            self._settle()
            self._earlier = self._check_dest()

    def _beat(self, finished: threading.Event) -> None:
        for beat in count():
            if finished.wait(BEAT_SECONDS):
                return
            with suppress(OSError):
                self.marker.write(str(beat).encode())

    def _remove(self, names: Iterable[str]) -> None:
        wanted = set(names)
        root = self.dest.path + "/"
        paths = self.dest.store.find(self.dest.path) if wanted else []
        doomed = [path for path in paths if path.removeprefix(root).partition("/")[0] in wanted]
        if doomed:
            self.dest.store.rm(doomed)


def _is_ours(name: str) -> bool:
    return name == MANIFEST or PART.fullmatch(name) is not None
