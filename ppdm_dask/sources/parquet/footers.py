"""What the files' footers say."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ppdm_dask.arrow import TEXT_TYPES, value_type
from ppdm_dask.errors import InputError
from ppdm_dask.sources.parquet.listing import File

# What pandas and DuckDB call a column in which they have seen no value.
GUESSED_TYPES = (pa.float64(), pa.int32())


@dataclass(frozen=True)
class Footer:
    file: File
    types: dict[str, pa.DataType]
    row_groups: list[int]
    size: int  # Bytes, uncompressed.
    coded: list[str]  # Text columns that are stored as small dictionaries, and can be read so.
    blank: frozenset[str]  # Columns with no value here, whose type says nothing.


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
        text = {name for name in own if value_type(own[name]) in TEXT_TYPES}
        coded = [name for name, chunks in _chunks(groups, text) if all(map(_is_coded, chunks))]
        guesses = {name for name in own if own[name] in GUESSED_TYPES}
        blank = {name for name, chunks in _chunks(groups, guesses) if all(map(_is_blank, chunks))}
        rows, size = [g.num_rows for g in groups], sum(g.total_byte_size for g in groups)
        footers.append(
            Footer(file, types, rows, size, coded, frozenset(blank if any(rows) else own))
        )
    return footers


def _chunks(
    groups: list[pq.RowGroupMetaData], names: set[str]
) -> Iterator[tuple[str, Iterator[pq.ColumnChunkMetaData]]]:
    for index in range(groups[0].num_columns if groups and names else 0):
        if (name := groups[0].column(index).path_in_schema) in names:
            yield name, map(methodcaller("column", index), groups)


def _is_coded(chunk: pq.ColumnChunkMetaData) -> bool:
    # Arrow can't read delta encodings as a dictionary, and a large one grows with the rows.
    is_small = chunk.total_uncompressed_size < 4 * chunk.num_values + 2**16
    return is_small and not any("DELTA" in encoding for encoding in chunk.encodings)


def _is_blank(chunk: pq.ColumnChunkMetaData) -> bool:
    return bool(chunk.is_stats_set and chunk.statistics.null_count == chunk.num_values)
