"""A place on a file system or in an object store, in one spelling."""

import os
import posixpath
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from ppdm_dask.errors import InputError

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Location:
    """Pickles as text alone, so each worker opens it with credentials from its own environment."""

    url: str | None  # Any URL on the same store; None for the local file system.
    path: str

    @classmethod
    def parse(cls, text: PathLike) -> "Location":
        url = os.fspath(text)
        if not url.strip():
            raise InputError("A path is empty. Check the variable that it came from.")
        if "://" not in url:
            return cls(None, os.path.realpath(os.path.expanduser(url)))
        if "::" in url.partition("://")[0]:
            raise InputError(f"{url} is a chained URL. Give the plain URL of the store.")
        try:
            store, path = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"Can't open {url}: {error}") from None
        if isinstance(store, LocalFileSystem):
            return cls(None, os.path.realpath(path))
        return cls(url, posixpath.normpath(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return Location, (self.url, self.path)

    def __str__(self) -> str:
        return self.path if self.is_local else str(self.store.unstrip_protocol(self.path))

    def __truediv__(self, name: str) -> "Location":
        return self.at(posixpath.join(self.path, name))

    def at(self, path: str) -> "Location":
        return replace(self, path=path)

    @cached_property
    def store(self) -> fsspec.AbstractFileSystem:
        return fsspec.url_to_fs(self.url or "/", use_listings_cache=False)[0]

    @property
    def is_local(self) -> bool:
        return self.url is None

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return self.at(posixpath.dirname(self.path))

    def upwards(self) -> Iterator["Location"]:
        """This place, and each folder above it."""
        place = self
        while place.path.strip("/"):
            yield place
            place = place.parent

    def shares_store_with(self, other: "Location") -> bool:
        return type(self.store) is type(other.store)

    def contains(self, other: "Location") -> bool:
        """Whether `other` is this place or lies below it."""
        folder, inner = self.path.strip("/") + "/", other.path.strip("/") + "/"
        return (folder == "/" or inner.startswith(folder)) and self.shares_store_with(other)

    def exists(self) -> bool:
        return bool(self.store.exists(self.path))

    def names(self) -> set[str]:
        """What a folder holds; nothing if it doesn't exist."""
        try:
            paths = {path.rstrip("/") for path in self.store.ls(self.path, detail=False)}
        except FileNotFoundError:
            return set()
        return {posixpath.basename(path) for path in paths - {self.path}}

    def stamp(self) -> str | None:
        """Text that changes whenever the file is rewritten; None if there is no file."""
        try:
            return stamp(self.store.info(self.path))
        except FileNotFoundError:
            return None

    def open(self, mode: str) -> Any:
        """Arrow's own files where possible: they work without the interpreter lock."""
        if self.is_local:
            return pa.OSFile(self.path, mode)
        return self.store.open(self.path, mode, cache_type="none")

    def read(self) -> bytes:
        return bytes(self.store.cat_file(self.path))

    def write(self, data: bytes) -> None:
        self.store.pipe_file(self.path, data)

    def write_private(self, data: bytes, *, replace: bool) -> None:
        """Write whole or not at all, with mode 0600. Raises FileExistsError unless `replace`."""
        if not self.is_local:
            self.store.pipe_file(self.path, data, mode="overwrite" if replace else "create")
            return
        os.makedirs(self.parent.path, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.parent.path, prefix=".ppdm-") as folder:
            descriptor, draft = tempfile.mkstemp(dir=folder)
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            (os.replace if replace else os.link)(draft, self.path)

    def check_writable(self, what: str) -> None:
        """Fail before the work, not after it, if nothing can be created here."""
        if not self.is_local:
            bucket = self.at(self.path.lstrip("/").partition("/")[0])
            if self.store.root_marker == "" and not bucket.exists():
                raise InputError(f"Can't write {what} to {self}: there is no bucket {bucket}.")
            return
        above = self.parent
        while not above.exists():
            above = above.parent
        if not (os.path.isdir(above.path) and os.access(above.path, os.W_OK)):
            raise InputError(f"Can't write {what} to {self}: {above} is not a writable folder.")


def stamp(info: dict[str, Any]) -> str:
    """From what fsspec knows of a file, the parts that a rewrite changes."""
    facts = ("size", "mtime", "created", "ino", "ETag", "etag", "generation")
    return repr([info.get(fact) for fact in facts])
