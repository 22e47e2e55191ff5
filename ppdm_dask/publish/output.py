"""The folders that we write: Parquet parts, `_ppdm.json`, `_SUCCESS` and perhaps `_README.txt`."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Literal, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError, model_validator

from ppdm_dask import disk
from ppdm_dask.arrow import plain, value_type, whole
from ppdm_dask.engine.threads import in_threads
from ppdm_dask.errors import InputError, listed, reporting_store_failures
from ppdm_dask.location import Location
from ppdm_dask.sources.parquet.reader import open_parquet

MANIFEST = "_ppdm.json"
SUCCESS = "_SUCCESS"
README = "_README.txt"
PART = re.compile(r"part-[0-9a-f]+\.parquet")

Role = Literal["private", "keep", "pseudonym", "identifier", "cluster"]


class Part(NamedTuple):
    size: int
    rows: int


Parts = dict[str, Part]  # By file name.


class Manifest(BaseModel, frozen=True, extra="allow", defer_build=True):
    """What a folder should hold. Any other field is one of its `notes`."""

    format: Literal[1, 2, 3] = 3
    columns: dict[str, Role]
    parts: list[str]
    rows: list[int] | None = None  # Of each part. Format 1 didn't count them.
    readme: str | None = None  # Kept here too, so that an interrupted publication can restore it.

    @model_validator(mode="after")
    def _has_a_count_for_each_part(self) -> Self:
        if self.format > 1 and (self.rows is None or len(self.rows) != len(self.parts)):
            raise ValueError("rows")
        return self

    @classmethod
    def read(cls, folder: Location) -> Manifest:
        try:
            return cls.model_validate_json((folder / MANIFEST).read())
        except FileNotFoundError, NotADirectoryError:
            raise InputError(
                f"{folder} has no {MANIFEST}, so ppdm didn't write it. Check the path."
            ) from None
        except ValidationError:
            raise InputError(f"{folder / MANIFEST} is damaged, or from a newer ppdm.") from None

    @property
    def notes(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def names(self) -> set[str]:
        """Every file of the whole folder."""
        return {MANIFEST, SUCCESS, *self.parts, *([] if self.readme is None else [README])}

    def to_json(self) -> bytes:
        absent = {name for name in ("rows", "readme") if getattr(self, name) is None}
        return self.model_dump_json(indent=2, exclude=absent).encode()

    def named(self, *roles: Role) -> list[str]:
        return [name for name, role in self.columns.items() if role in roles]

    @property
    def kind(self) -> str:
        if self.named("identifier"):
            return "linked labels"
        return "labels" if self.named("cluster") else "release"


def restore_types(table: pa.Table, schema: pa.Schema) -> dict[str, pa.ChunkedArray]:
    """These columns in their own types. A dictionary holds just these rows' values, sorted."""
    columns = {}
    for field, column in zip(schema, plain(table.select(schema.names)).columns, strict=True):
        if pa.types.is_dictionary(field.type):
            values = column.unique().drop_null().sort()
            places = whole(pc.index_in(column, values))
            column = pa.chunked_array([pa.DictionaryArray.from_arrays(places, values)])
        columns[field.name] = column.cast(field.type)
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
    with (folder / name).naming_failures(), (folder / name).open("wb") as file:
        pq.write_table(
            table,
            file,
            use_dictionary=compressible,
            compression=dict.fromkeys(compressible, "snappy") or "none",
            write_statistics=False,
            write_page_checksum=True,
            write_batch_size=2**14,
        )
        size = file.tell()
    if folder.is_local:
        disk.start_flushing((folder / name).path)
    return {name: Part(size, len(table))}


def _fresh(field: pa.Field, dense: Collection[str]) -> pa.Field:
    """Without the source's metadata and, for our own numbers, without Parquet's null marks."""
    kind = value_type(field.type) if pa.types.is_nested(field.type) else field.type
    return pa.field(field.name, kind, not (field.name in dense and pa.types.is_floating(kind)))


@reporting_store_failures()
def check_whole(folder: Location) -> None:
    """If we wrote `folder`, refuse it unless it has just the parts and rows that it was given.

    This reads only footers. Damage within a part fails its page's checksum when it is read.
    """
    if not (folder / MANIFEST).exists():
        return
    manifest, names = Manifest.read(folder), folder.names()
    data = {name for name in names if not name.startswith((".", "_"))}
    if differing := (data ^ set(manifest.parts)) | ({SUCCESS} - names):
        what = "release" if manifest.kind == "release" else f"set of {manifest.kind}"
        raise InputError(
            f"{folder} is not a whole {what}: files are missing or extra "
            f"({listed(sorted(differing), 3)}). Copy it again."
        )
    outlines = in_threads(_outline, [folder / name for name in manifest.parts])
    for at, (columns, rows) in enumerate(outlines):
        if columns != manifest.columns.keys() or (manifest.rows and rows != manifest.rows[at]):
            raise InputError(
                f"{folder / manifest.parts[at]} is damaged: it has other rows or other columns "
                f"than {MANIFEST} lists. Copy the folder again."
            )


def _outline(part: Location) -> tuple[set[str], int]:
    """A part's columns and how many rows it has; no columns if it isn't Parquet any more."""
    with suppress(InputError), open_parquet(part) as parquet:
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        return set(parquet.schema_arrow.names), sum(each.num_rows for each in groups)
    return set(), 0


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
    foreign = names - manifest.names if manifest else names
    if not manifest or foreign:
        raise InputError(
            f"{dest} holds {listed(sorted(foreign), 3)}, which ppdm didn't write and won't "
            "replace. Choose a new or empty folder."
        )
    if manifest.kind != kind:
        raise InputError(f"{dest} holds earlier {manifest.kind} files. Choose another folder.")
    if not overwrite:
        raise InputError(f"{dest} already exists. Choose another folder, or add --overwrite.")
