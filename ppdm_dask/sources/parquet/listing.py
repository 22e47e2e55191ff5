"""Which files a SOURCE means."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from fsspec.utils import glob_translate

from ppdm_dask.errors import InputError, listed
from ppdm_dask.location import Location, stamp

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
TABLE_MARKERS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


@dataclass(frozen=True)
class File:
    location: Location
    stamp: str
    partition_values: dict[str, str | None]


@dataclass(frozen=True)
class Listing:
    source: Location
    root: Location  # The source itself or, for a glob, the folder above its first wildcard.
    files: list[File]

    @classmethod
    def of(cls, source: Location) -> "Listing":
        root = source
        while glob.has_magic(root.path) and not root.exists():
            root = root.parent
        if not root.exists():
            raise InputError(f"{source} doesn't exist. Give a Parquet file, folder or glob.")
        _refuse_tables_above(root)
        if root.store.isfile(root.path):
            return cls(source, root, [File(root, str(root.stamp()), {})])
        found = dict(_walk(root) if root == source else _expand(source, root))
        files, skipped = [], []
        for path in sorted(found):
            parts = path.removeprefix(root.path).strip("/").split("/")
            _refuse_table(root, parts)
            if any(map(_is_hidden, parts)) or path.endswith(("/", "_$folder$")):
                skipped.append(parts[0])
            else:
                files.append(File(root.at(path), stamp(found[path]), _partition_values(parts)))
        if not files:
            only = f", only {listed(dict.fromkeys(skipped))}" if skipped else ""
            raise InputError(f"Found no data files in {source}{only}. Check the path.")
        return cls(source, root, files)

    def overlaps(self, place: Location) -> bool:
        """Whether writing at `place` would change the source, now or when it is next listed."""
        if not place.shares_store_with(self.root):
            return False
        if self.root == self.source:
            inside = self.root.contains(place)
        else:
            paths = [(place / "part.parquet").path, *(above.path for above in place.upwards())]
            inside = any(re.match(glob_translate(self.source.path), path) for path in paths)
        return inside or place.contains(self.root) or self._holds_linked(place)

    def _holds_linked(self, place: Location) -> bool:
        real = os.path.realpath if place.is_local else str
        if any((real(f.location.path) + "/").startswith(place.path + "/") for f in self.files):
            return True
        folders = {file.location.parent.path for file in self.files} - {self.root.parent.path}
        linked = (real(folder) for folder in folders if real(folder) != folder)
        return any(place.at(folder).contains(place) for folder in linked)


def _is_hidden(name: str) -> bool:
    # As in Spark, `_day=1` is a partition, and not a tool's own folder.
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _walk(folder: Location) -> Iterator[tuple[str, dict[str, Any]]]:
    if not folder.is_local:
        yield from folder.store.find(folder.path, detail=True).items()
        return
    seen = set()
    for parent, folders, names in os.walk(folder.path, followlinks=True, onerror=_unreadable):
        if os.path.realpath(parent) in seen:
            raise InputError(f"{parent} is reached twice through a link. Remove the link.")
        seen.add(os.path.realpath(parent))
        hidden = list(filter(_is_hidden, folders + names))
        folders[:] = [name for name in folders if name not in hidden]
        yield from ((os.path.join(parent, name), {}) for name in hidden)
        for path in (os.path.join(parent, name) for name in names if name not in hidden):
            if not os.path.isfile(path):
                raise InputError(f"{path} is a broken link or a special file. Remove it.")
            yield path, folder.store.info(os.path.realpath(path))


def _unreadable(error: OSError) -> None:
    raise InputError(f"Can't list {error.filename}: {error.strerror}.")


def _expand(pattern: Location, root: Location) -> Iterator[tuple[str, dict[str, Any]]]:
    matches = pattern.store.glob(pattern.path, detail=True)
    for path, info in matches.items():
        if info["type"] == "file":
            yield path, info
        else:
            yield from _walk(root.at(path))
    # A pattern such as */*.parquet passes over the markers of the tables that it reaches into.
    folders = {above for path in matches for above in root.at(path).parent.upwards()}
    for folder in filter(root.contains, folders):
        _refuse_table_at(folder)


def _partition_values(parts: list[str]) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in parts[:-1] if "=" in part)
    return {unquote(name): None if text == HIVE_NULL else unquote(text) for name, text in pairs}


def _refuse_tables_above(root: Location) -> None:
    for folder in root.upwards():
        _refuse_table_at(folder)


def _refuse_table_at(folder: Location) -> None:
    try:
        markers = [[name] for name in TABLE_MARKERS if (folder / name).exists()]
        if folder.store.isdir((folder / "metadata").path):
            markers += [["metadata", name] for name in (folder / "metadata").names()]
    except PermissionError:  # Access is often granted to one prefix, and to nothing above it.
        return
    for marker in markers:
        _refuse_table(folder, marker)


def _refuse_table(root: Location, parts: list[str]) -> None:
    kinds = [TABLE_MARKERS[part] for part in parts if part in TABLE_MARKERS]
    if parts[-2:-1] == ["metadata"] and ".metadata.json" in parts[-1]:
        kinds.append("Iceberg")
    if kinds:
        raise InputError(
            f"{root} holds a {kinds[0]} table. Its files include rows that were deleted, so "
            "erased people would come back. Export the current rows to plain Parquet."
        )
