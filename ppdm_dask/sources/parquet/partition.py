"""One task's share of a lake, read as blocks of bounded size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ppdm_dask.errors import RunError
from ppdm_dask.location import Location
from ppdm_dask.sources.blocks import conform
from ppdm_dask.sources.parquet.footers import Footer, open_parquet
from ppdm_dask.sources.parquet.listing import File
from ppdm_dask.sources.table import Block

FILES_PER_PARTITION = 256


@dataclass
class Piece:
    """`rows` rows of one file, after the first `skip` rows of these row groups."""

    file: File
    coded: list[str]
    row_groups: list[int]
    rows: int
    skip: int = 0


@dataclass(repr=False)
class Partition:
    start: int
    block_rows: int
    rows: int = 0
    pieces: list[Piece] = field(default_factory=list)

    def blocks(self, schema: pa.Schema) -> Iterator[Block]:
        start, held = self.start, []
        end = start
        for piece in self.pieces:
            for table in _read(piece, schema, self.block_rows):
                held.append(table)
                end += len(table)
                if end - start >= self.block_rows or end == self.start + self.rows:
                    block = Block(pa.concat_tables(held).combine_chunks(), start, self.file_at)
                    start, held = end, []
                    yield block

    def file_at(self, position: int) -> Location:
        row = position - self.start
        for piece in self.pieces:
            row -= piece.rows
            if row < 0:
                break
        return piece.file.location


def plan(footers: Sequence[Footer], block_rows: int, most_blocks: int) -> list[Partition]:
    """Pack small row groups together, up to a block, and stream a big one block by block.

    A task can reach the middle of a row group only by decoding its start, so one is split among
    tasks only past `most_blocks`. The blocks are the same either way.
    """
    partitions: list[Partition] = []
    position = 0
    for footer in footers:
        for index, group_rows in enumerate(footer.row_groups):
            for skip in range(0, group_rows, block_rows * most_blocks):
                rows = min(group_rows - skip, block_rows * most_blocks)
                if not partitions or _is_full(partitions[-1], rows):
                    partitions.append(Partition(position, block_rows))
                last = partitions[-1]
                if not last.pieces or last.pieces[-1].file is not footer.file:
                    last.pieces.append(Piece(footer.file, footer.coded, [], 0, skip))
                last.pieces[-1].row_groups.append(index)
                last.pieces[-1].rows += rows
                last.rows += rows
                position += rows
    return partitions


def _is_full(partition: Partition, more_rows: int) -> bool:
    too_many_rows = partition.rows + more_rows > partition.block_rows
    return (
        too_many_rows
        or partition.pieces[-1].skip > 0
        or len(partition.pieces) >= FILES_PER_PARTITION
    )


def _read(piece: Piece, schema: pa.Schema, batch_rows: int) -> Iterator[pa.Table]:
    # Fetching ahead saves requests to an object store, but would hold a big row group whole.
    streamed, local = piece.skip + piece.rows > batch_rows, piece.file.location.is_local
    options = {
        "pre_buffer": not (local or streamed),
        "buffer_size": 2**16 if local else 2**20,
        "read_dictionary": piece.coded,
    }
    position, end = 0, piece.skip + piece.rows
    with open_parquet(piece.file, **options) as parquet:
        batches = parquet.iter_batches(
            batch_rows, piece.row_groups, schema.names, use_threads=streamed
        )
        for batch in batches:
            wanted = batch[max(piece.skip - position, 0) : end - position]
            position += len(batch)
            if len(wanted):
                yield _conform(wanted, schema, piece.file)
            if position >= end:
                return
    raise RunError(f"{piece.file.location} has fewer rows than its footer gave. Was it changed?")


def _conform(batch: pa.RecordBatch, schema: pa.Schema, file: File) -> pa.Table:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name, value in file.partition_values.items():
        if name in schema.names and name not in columns and value is not None:
            codes = np.zeros(len(batch), np.int32)
            columns[name] = pa.DictionaryArray.from_arrays(codes, [value])
    return conform(columns, len(batch), schema, file.location)
