"""The folders that we write: Parquet parts, `_ppdm.json` and `_SUCCESS`."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from ppdm_dask.arrow import plain, value_type
from ppdm_dask.errors import InputError, listed
from ppdm_dask.location import Location

MANIFEST = "_ppdm.json"
SUCCESS = "_SUCCESS"
PART = re.compile(r"part-[0-9a-f]+\.parquet")

Role = Literal["private", "keep", "pseudonym", "identifier", "cluster"]
Parts = dict[str, int]  # Each file's name and size.


class Manifest(BaseModel, frozen=True, extra="forbid", defer_build=True):
    format: Literal[1] = 1
    columns: dict[str, Role]
    parts: list[str]

    @classmethod
    def read(cls, folder: Location) -> "Manifest":
        try:
            return cls.model_validate_json((folder / MANIFEST).read())
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(
                f"{folder} has no {MANIFEST}, so ppdm didn't write it. Check the path."
            ) from None
        except ValidationError:
            raise InputError(f"{folder / MANIFEST} is damaged, or from a newer ppdm.") from None

    def named(self, *roles: Role) -> list[str]:
        return [name for name, role in self.columns.items() if role in roles]

    @property
    def kind(self) -> str:
        if self.named("identifier"):
            return "linked labels"
        return "labels" if self.named("cluster") else "release"


def restore_types(table: pa.Table, schema: pa.Schema) -> dict[str, pa.ChunkedArray]:
    """These columns in their own types. A dictionary holds just these rows' values, in order."""
    columns = {}
    for field, column in zip(schema, plain(table.select(schema.names)).columns, strict=True):
        is_coded = pa.types.is_dictionary(field.type)
        columns[field.name] = (column.dictionary_encode() if is_coded else column).cast(field.type)
    return columns


def write_part(folder: Location, tag: str, table: pa.Table, dense: Collection[str] = ()) -> Parts:
    """Files with other content must get another `tag`, as old and new meet in an object store.

    `dense` columns are unique floats or hashes, which dictionaries and codecs only slow down.
    """
    name = f"part-{tag}.parquet"
    compressible = [column for column in table.column_names if column not in dense]
    table = pa.table(
        table.columns, schema=pa.schema(_fresh(field, dense) for field in table.schema)
    )
    with (folder / name).open("wb") as file:
        pq.write_table(
            table,
            file,
            use_dictionary=compressible,
            compression=dict.fromkeys(compressible, "snappy") or "none",
            write_statistics=False,
        )
        return {name: file.tell()}


def _fresh(field: pa.Field, dense: Collection[str]) -> pa.Field:
    """Without the source's metadata and, for our own numbers, without Parquet's null marks."""
    kind = value_type(field.type) if pa.types.is_nested(field.type) else field.type
    return pa.field(field.name, kind, not (field.name in dense and pa.types.is_floating(kind)))


def check_outside_releases(what: str, place: Location) -> None:
    for folder in place.parent.upwards():
        with suppress(PermissionError):
            if (folder / MANIFEST).exists():
                raise InputError(
                    f"The {what} {place} would be inside {folder}, which may be handed out. "
                    "Keep it elsewhere."
                )


def check_replaceable(dest: Location, names: set[str], kind: str, overwrite: bool) -> None:
    """`dest`, which holds `names`, must be empty, or hold only what an earlier run wrote."""
    if not names:
        return
    manifest = Manifest.read(dest) if MANIFEST in names else None
    foreign = names - {MANIFEST, SUCCESS, *manifest.parts} if manifest else names
    if not manifest or foreign:
        raise InputError(
            f"{dest} holds {listed(sorted(foreign), 3)}, which ppdm didn't write and won't "
            "replace. Choose a new or empty folder."
        )
    if manifest.kind != kind:
        raise InputError(f"{dest} holds earlier {manifest.kind} files. Choose another folder.")
    if not overwrite:
        raise InputError(f"{dest} already exists. Choose another folder, or add --overwrite.")
