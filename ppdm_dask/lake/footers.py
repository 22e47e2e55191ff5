"""What the files' footers say, and the one schema that fits them all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ppdm_dask.errors import InputError
from ppdm_dask.lake.listing import File

MAX_COLUMNS = 5_000
TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


@dataclass(frozen=True)
class Footer:
    file: File
    types: dict[str, pa.DataType]
    row_groups: list[int]
    size: int  # Bytes, uncompressed.
    coded: list[str]  # Text columns that are stored as small dictionaries, and can be read so.


@contextmanager
def open_parquet(file: File, **options: Any) -> Iterator[pq.ParquetFile]:
    """Any fault in the file, met while opening or reading it, becomes an error that names it."""
    with file.location.open("rb") as stream:
        try:
            yield pq.ParquetFile(
                stream,
                coerce_int96_timestamp_unit="us",
                page_checksum_verification=True,
                **options,
            )
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            # Arrow reports damage as a bare OSError; a failing disk or network sets errno.
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            if isinstance(error, NotImplementedError) or "Not yet implemented" in str(error):
                raise InputError(f"pyarrow can't read {file.location}: {error}") from None
            stream.seek(0)
            raise InputError(f"{file.location} {_diagnosis(stream.read(4))}") from None


def _diagnosis(start: bytes) -> str:
    if not start:
        return "is empty (0 bytes). Remove it, or write it again."
    if start == b"PAR1":
        return "is a truncated or damaged Parquet file. Remove it, or write it again."
    if start == b"PARE":
        return "is an encrypted Parquet file. Decrypt it first."
    looks = (
        "looks like text (CSV?) and " if start.isascii() and start.decode().isprintable() else ""
    )
    return f"{looks}is not a Parquet file. Convert it to Parquet, or move it out of the source."


def read_footers(files: Sequence[File]) -> list[Footer]:
    footers: list[Footer] = []
    for file in files:
        with open_parquet(file) as parquet:
            schema, metadata = parquet.schema_arrow, parquet.metadata
            groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        own = dict(zip(schema.names, schema.types, strict=True))
        if len(own) < len(schema):
            twice = next(name for name in own if schema.names.count(name) > 1)
            raise InputError(f"{file.location} has two columns named {twice!r}. Rename one.")
        types = own | {name: pa.string() for name in file.partition_values if name not in own}
        if footers and types == footers[-1].types:
            types = footers[-1].types  # Shared, so that many files cost little memory.
        coded = _coded_columns(groups, {n for n in own if value_type(own[n]) in TEXT_TYPES})
        size = sum(group.total_byte_size for group in groups)
        footers.append(Footer(file, types, [group.num_rows for group in groups], size, coded))
    return footers


def _coded_columns(groups: list[pq.RowGroupMetaData], text: set[str]) -> list[str]:
    def is_coded(chunk: pq.ColumnChunkMetaData) -> bool:
        # Arrow can't read delta encodings as a dictionary, and a large one grows with the rows.
        is_small = chunk.total_uncompressed_size < 4 * chunk.num_values + 2**16
        return is_small and not any("DELTA" in encoding for encoding in chunk.encodings)

    paths = (
        [groups[0].column(i).path_in_schema for i in range(groups[0].num_columns)]
        if groups and text
        else []
    )
    return [
        path
        for index, path in enumerate(paths)
        if path in text and all(is_coded(group.column(index)) for group in groups)
    ]


def unify(footers: Sequence[Footer]) -> pa.Schema:
    """Every column of every file, each in the narrowest type that holds all its versions."""
    versions: dict[str, dict[pa.DataType, File]] = {}
    layouts = {id(footer.types): footer for footer in reversed(footers)}
    for footer in sorted(layouts.values(), key=lambda footer: footer.file.location.path):
        for name, kind in footer.types.items():
            versions.setdefault(name, {}).setdefault(kind, footer.file)
    if len(versions) > MAX_COLUMNS:
        raise InputError(f"The source has {len(versions):,} columns; the limit is {MAX_COLUMNS:,}.")
    spellings: dict[str, str] = {}
    for name in versions:
        other = spellings.setdefault(name.strip().casefold(), name)
        if not any(name in footer.types and other in footer.types for footer in layouts.values()):
            here, there = (next(iter(versions[each].values())).location for each in (name, other))
            raise InputError(f"{there} has {other!r} where {here} has {name!r}. Use one spelling.")
    return pa.schema((name, _widest(name, kinds)) for name, kinds in versions.items())


def value_type(kind: pa.DataType) -> pa.DataType:
    """The type of a column's values, however they are stored."""
    if pa.types.is_dictionary(kind):
        return value_type(kind.value_type)
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def _widest(name: str, versions: dict[pa.DataType, File]) -> pa.DataType:
    kinds = [kind for kind in versions if not pa.types.is_null(kind)] or [pa.null()]
    widest = value_type(kinds[0])
    for kind in kinds[1:]:
        pair = [pa.schema([(name, each)]) for each in (widest, value_type(kind))]
        try:
            widest = pa.unify_schemas(pair, promote_options="permissive").types[0]
        except (pa.ArrowTypeError, pa.ArrowInvalid):
            raise InputError(
                f"Column {name!r} is {kinds[0]} in {versions[kinds[0]].location} but {kind} in "
                f"{versions[kind].location}. Rewrite one of them."
            ) from None
    coded = all(map(pa.types.is_dictionary, kinds))
    return pa.dictionary(pa.int32(), widest) if coded else widest
