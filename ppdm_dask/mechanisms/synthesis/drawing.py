"""A batch's rows, and the files that hold them. Nothing here sees a person.

Everything in a release is made from a `Fit`, the key and the options.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ppdm_dask.encoding import Encoding
from ppdm_dask.keys.pseudonyms import Tokens
from ppdm_dask.keys.secret import Secret
from ppdm_dask.location import Location
from ppdm_dask.methods.chain import Chain
from ppdm_dask.publish.output import Parts, restore_types, write_part
from ppdm_dask.sources.blocks import block_rows
from ppdm_dask.summary import Array
from ppdm_dask.synthesis.legacy import EncodedSynthesizer
from ppdm_dask.synthesis.tables import Synthesizer

BLOCKS_IN_A_PART = 4  # By bytes. Each part builds Parquet's dictionaries anew, so it is large.


@dataclass(frozen=True, repr=False)
class Fit:
    """What a ledger holds for a batch. A row depends only on this, the key and its number."""

    name: str  # Random, in 16 hexadecimal digits.
    synthesizer: Synthesizer | EncodedSynthesizer
    rows: int
    day: int  # That recency counts back from.
    seed: Secret

    @classmethod
    def of(cls, stored: dict[str, Any], secret: Secret, encoding: Encoding | None) -> Fit:
        synthesizer: Synthesizer | EncodedSynthesizer
        if "model" in stored:
            synthesizer = Synthesizer.unpack(stored["model"])
        else:
            assert encoding
            synthesizer = EncodedSynthesizer.unpack(stored, encoding)
        seed = secret.derive("draw", stored["name"])
        return cls(stored["name"], synthesizer, stored["rows"], stored["day"], seed)

    def chunk(self, number: int, rows: int) -> pa.Table:
        """Its first rows."""
        rows = min(rows, self.synthesizer.chunk_rows)
        return self.synthesizer.draw(rows, self.seed.derive("chunk", number))

    def first(self, count: int) -> pa.Table:
        """Rows are independent, so the first are a uniform sample."""
        starts = range(0, count, self.synthesizer.chunk_rows)
        return pa.concat_tables(self.chunk(number, count - at) for number, at in enumerate(starts))

    def at(self, rows: Array) -> pa.Table:
        chunks, places = np.divmod(rows.astype(np.int64), self.synthesizer.chunk_rows)
        pieces = []
        for number in np.unique(chunks).tolist():
            own = places[chunks == number]
            pieces.append(self.chunk(number, int(own.max()) + 1).take(own))
        return pa.concat_tables(pieces).take(chunks.argsort(kind="stable").argsort())


@dataclass(frozen=True, repr=False)
class PartWriter:
    fit: Fit
    columns: list[str]  # In order.
    pseudonym: str | None
    tokens: Tokens
    encoding: Encoding | None  # None if the rows are released as they are drawn.
    chain: Chain
    folder: Location

    def parts(self) -> list[range]:
        """The chunks of each file."""
        some, each = self.fit.first(1_000), self.fit.synthesizer.chunk_rows
        row_bytes = max(some.nbytes // len(some), 4 * len(self.columns))
        step = max(block_rows(row_bytes // BLOCKS_IN_A_PART, 0) // each, 1)
        chunks = math.ceil(self.fit.rows / each)
        return [range(start, min(start + step, chunks)) for start in range(0, chunks, step)]

    def __call__(self, chunks: range) -> Parts:
        table = pa.concat_tables(map(self._table, chunks))
        made = self.chain.output_names(self.encoding.names) if self.encoding else []
        dense = {*made, *filter(None, [self.pseudonym])}
        as_drawn = {*self.columns} - dense
        types = pa.schema(field for field in self.fit.synthesizer.schema if field.name in as_drawn)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        table = pa.table(columns | restore_types(table, types))
        return write_part(self.folder, f"{self.fit.name}{chunks.start:08x}", table, dense)

    def _table(self, chunk: int) -> pa.Table:
        start = chunk * self.fit.synthesizer.chunk_rows
        rows = self.fit.chunk(chunk, self.fit.rows - start)
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        if self.pseudonym:
            numbers = start + np.arange(len(rows))
            columns[self.pseudonym] = self.tokens.make(int(self.fit.name, 16), numbers)
        if self.encoding:
            names = self.chain.output_names(self.encoding.names)
            rng = self.fit.seed.rng("steps", chunk)
            values = np.empty((len(rows), len(names)), self.encoding.dtype, order="F")
            for some, slab in self.encoding.slabs(rows):
                values[some] = self.chain.apply(slab, rng)
            columns |= dict(zip(names, values.T, strict=True))
        return pa.table({name: columns[name] for name in self.columns})
