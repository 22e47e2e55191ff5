"""The pass that writes the release, with its rows and files in an order that tells nothing."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppdm_dask.engine.bags import mapped
from ppdm_dask.engine.buckets import buckets_for, deal
from ppdm_dask.keys.pseudonyms import DIGITS, Pseudonyms
from ppdm_dask.keys.secret import Secret
from ppdm_dask.location import Location
from ppdm_dask.mechanisms.perturbation.transform import Measured, Released, Transform
from ppdm_dask.publish.output import Parts, restore_types, write_part
from ppdm_dask.sources import Table
from ppdm_dask.sources.blocks import block_rows

FEWEST_BUCKETS = 8
BYTES_TO_PERMUTE_A_ROW = 16
_PSEUDONYM, _KEPT = "pseudonym", "kept "  # On the way, so that no name of the user's can clash.
_Parcel = tuple[Measured | None, list[pa.Table]]


@dataclass(frozen=True, repr=False)
class Writer:
    transform: Transform
    folder: Location
    secret: Secret  # Of this batch.
    kept: pa.Schema
    pseudonym: str | None
    pseudonyms: Pseudonyms
    # A pseudonym that repeats would tie a person's groups together, and so single them out.
    salt_each_row: bool
    file_rows: int

    @property
    def carried(self) -> list[str]:
        return [*self.kept.names, *filter(None, [self.pseudonym])]

    def write_in_place(self, table: Table) -> tuple[Measured, Parts]:
        """Each block as a file, shuffled within itself."""
        partitions = list(table.partitions(self.transform.width))
        # Even the files' times must not follow the source's order.
        turns = self.secret.rng("turns").permutation(len(partitions))
        released = self.transform.released(table, [partitions[at] for at in turns], self.carried)
        measured, parts = table.runner.total("Writing", mapped(released, self._write_block))
        return measured, parts

    def write_mixed(self, table: Table, rows: int, kept_bytes: int) -> tuple[Measured, Parts]:
        """Each row to a random bucket, so that every file mixes all partitions."""
        if table.is_shuffled:
            return self.write_in_place(table)
        row_bytes = self.transform.packed_bytes + kept_bytes + (DIGITS + 4) * bool(self.pseudonym)
        buckets = buckets_for(rows * (row_bytes + BYTES_TO_PERMUTE_A_ROW))
        blocks = math.ceil(rows / block_rows(table.row_bytes, self.transform.width))
        buckets = max(buckets, min(blocks, FEWEST_BUCKETS))
        partitions = table.partitions(self.transform.width, row_bytes)
        released = self.transform.released(table, partitions, self.carried)
        parcels = mapped(released, partial(self._deal, buckets))
        measured, parts = table.runner.shuffle("Writing", parcels, self._receive, buckets)
        return measured, parts

    def _rows(self, released: Released) -> pa.Table:
        block = released.original.block
        table = block.table
        carried = {_KEPT + name: table[name] for name in self.kept.names}
        if self.pseudonym:
            salting = self.secret.derive("salt")  # Salts are published, and must show no order.
            if self.salt_each_row:
                salts = salting.derive(block.start).words(len(table))
            else:
                salts = salting.words(1).repeat(len(table))
            carried[_PSEUDONYM] = self.pseudonyms.make(table[self.pseudonym], salts)
        return pa.table(self.transform.pack(released) | carried)

    def _write_block(self, released: Released) -> tuple[Measured, Parts]:
        start = released.original.block.start
        return released.measured, self._write_shuffled(self._rows(released), start)

    def _deal(self, buckets: int, released: Released) -> dict[int, _Parcel]:
        """The block's measures go along with its first row."""
        rng, rows = self.secret.rng("bucket", released.original.block.start), self._rows(released)
        chosen = rng.integers(buckets, size=len(rows))
        return {
            at: (released.measured if at == chosen[0] else None, tables)
            for at, tables in deal(rows, chosen, buckets).items()
        }

    def _receive(self, bucket: int, parcel: _Parcel) -> tuple[Measured | None, Parts]:
        measured, tables = parcel
        return measured, self._write_shuffled(pa.concat_tables(tables).combine_chunks(), bucket)

    def _write_shuffled(self, rows: pa.Table, number: int) -> Parts:
        order = self.secret.rng("rows", number).permutation(len(rows)).astype(np.uint32)
        parts: Parts = {}
        for index, positions in enumerate(
            np.array_split(order, math.ceil(len(rows) / self.file_rows))
        ):
            table, dense = self._finish(pc.take(rows, positions, boundscheck=False))
            parts |= write_part(self.folder, self.secret.tag("file", number, index), table, dense)
        return parts

    def _finish(self, rows: pa.Table) -> tuple[pa.Table, list[str]]:
        names = self.transform.names
        by_name = dict(zip(names, self.transform.unpack(rows), strict=True))
        columns = {self.pseudonym: rows[_PSEUDONYM]} if self.pseudonym else {}
        columns |= {name: by_name[name] for name in self.transform.encoding.in_file_order(names)}
        kept = pa.table({name: rows[_KEPT + name] for name in self.kept.names})
        return pa.table(columns | restore_types(kept, self.kept)), list(columns)
