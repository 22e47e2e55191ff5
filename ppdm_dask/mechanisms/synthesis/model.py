"""A batch's noisy fit, and the rows drawn from it. Nothing here sees a person.

Everything in a release is made from a `Model`, the key's noisy `Encoding`, and the options.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ppdm_dask.columns.encoding import Encoding
from ppdm_dask.keys.secret import Secret
from ppdm_dask.keys.tokens import Tokens
from ppdm_dask.location import Location
from ppdm_dask.mechanisms.synthesis.kept import Kept
from ppdm_dask.methods.chain import Chain
from ppdm_dask.privacy.mixture import Mixture
from ppdm_dask.publish.output import Parts, restore_types, write_part
from ppdm_dask.sources.blocks import block_rows
from ppdm_dask.summary import Array, slabs


@dataclass(frozen=True, repr=False)
class Model:
    name: str  # Random, in 16 hexadecimal digits.
    mixture: Mixture  # Of standardised rows.
    rows: int
    kept: list[Kept]
    day: int  # That recency counts back from.
    moved: list[str]  # Numbers that had left the key's range, and weren't clipped to it.

    def state(self) -> dict[str, Any]:
        kept = [each.state() for each in self.kept]
        return vars(self) | {"mixture": self.mixture.state(), "kept": kept}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Model":
        kept = list(map(Kept.restore, state["kept"]))
        mixture = Mixture.restore(state["mixture"])
        return cls(state["name"], mixture, state["rows"], kept, state["day"], state["moved"])


@dataclass(frozen=True, repr=False)
class Synthesizer:
    """Draws a model's rows. A row depends only on its number, so `link` can draw it again."""

    model: Model
    encoding: Encoding
    seed: Secret

    @classmethod
    def of(cls, model: Model, encoding: Encoding, secret: Secret) -> "Synthesizer":
        return cls(model, encoding, secret.derive("draw", model.name))

    @property
    def chunk_rows(self) -> int:
        return int(self.model.mixture.CHUNK_ROWS)

    def chunk(self, number: int, most: int | None = None) -> tuple[Array, list[Array]]:
        """Its encoded rows, and each kept column's places among its values."""
        rows = min(self.chunk_rows, self.model.rows - number * self.chunk_rows, most or math.inf)
        drawn = self.model.mixture.draw(self.seed.value, number, int(rows))
        if self.encoding.standardize:
            return drawn.values, drawn.kept
        (shift, scale), (own_shift, own_scale) = self._standard.units, self.encoding.units
        return (drawn.values * scale + (shift - own_shift)) / own_scale, drawn.kept

    def first(self, count: int) -> Array:
        """Rows are independent, so the first are a uniform sample."""
        starts = range(0, min(count, self.model.rows), self.chunk_rows)
        return np.vstack([self.chunk(at // self.chunk_rows, count - at)[0] for at in starts])

    def at(self, rows: Array) -> Array:
        chunks, places = np.divmod(rows.astype(np.int64), self.chunk_rows)
        found = np.empty((len(rows), len(self.encoding.names)), self.encoding.dtype)
        for number in np.unique(chunks).tolist():
            own = places[chunks == number]
            found[chunks == number] = self.chunk(number, int(own.max()) + 1)[0][own]
        return found

    @cached_property
    def _standard(self) -> Encoding:
        return self.encoding.standardized()


@dataclass(frozen=True, repr=False)
class PartWriter:
    synthesizer: Synthesizer
    chain: Chain
    kept: pa.Schema
    pseudonym: str | None
    tokens: Tokens
    folder: Location

    def parts(self) -> list[range]:
        """The chunks of each file."""
        each, model = self.synthesizer.chunk_rows, self.synthesizer.model
        text = sum(kept.width for kept in model.kept)
        width = len(self.synthesizer.encoding.names) + text // 4
        step, chunks = max(block_rows(0, width) // each, 1), math.ceil(model.rows / each)
        return [range(start, min(start + step, chunks)) for start in range(0, chunks, step)]

    def __call__(self, chunks: range) -> Parts:
        table = pa.concat_tables(map(self._table, chunks))
        columns = dict(zip(table.column_names, table.columns, strict=True))
        dense = [name for name in columns if name not in self.kept.names]
        tag = f"{self.synthesizer.model.name}{chunks.start:08x}"
        return write_part(
            self.folder, tag, pa.table(columns | restore_types(table, self.kept)), dense
        )

    def _table(self, chunk: int) -> pa.Table:
        synthesizer = self.synthesizer
        encoding, model = synthesizer.encoding, synthesizer.model
        (values, places), columns = synthesizer.chunk(chunk), {}
        if self.pseudonym:
            numbered = chunk * synthesizer.chunk_rows + np.arange(len(values))
            columns[self.pseudonym] = self.tokens.make(int(model.name, 16), numbered)
        names = self.chain.output_names(encoding.names)
        if len(self.chain.steps) > 1:
            rng, drawn = synthesizer.seed.rng("steps", chunk), values
            values = np.empty((len(drawn), len(names)), encoding.dtype, order="F")
            for rows in slabs(*drawn.shape):
                values[rows] = self.chain.apply(drawn[rows].astype(np.float64), rng)
        numbers = dict(zip(names, np.asfortranarray(values).T, strict=True))
        columns |= {name: numbers[name] for name in encoding.in_file_order(names)}
        kept = {
            each.name: each.values.take(at) for each, at in zip(model.kept, places, strict=True)
        }
        return pa.table(columns | kept)
