"""The models in ledgers of format 1, which draw encoded rows. Their tokens must always link."""

import base64
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import whole
from ppdm_dask.columns.kinds import Category, Kind, Log, Number, Shares
from ppdm_dask.columns.kinds.number import exponential
from ppdm_dask.encoding.encoding import Encoding
from ppdm_dask.keys.secret import Secret
from ppdm_dask.linalg.geometry import nearest
from ppdm_dask.summary import Array
from ppdm_dask.synthesis.denoising import onto_simplex
from ppdm_dask.synthesis.mixture import Mixture, choose, chunk_rows
from ppdm_dask.synthesis.types import from_numbers


@dataclass(frozen=True, repr=False)
class EncodedSynthesizer:
    """Like a `Synthesizer`. It turns what it draws back into real units."""

    mixture: dict[str, Any]  # As stored.
    kept: dict[str, pa.Array]  # Each kept column's values.
    encoding: Encoding  # Standardised.

    @classmethod
    def unpack(cls, fit: dict[str, Any], encoding: Encoding) -> EncodedSynthesizer:
        tables = [pa.ipc.open_stream(base64.b64decode(data)).read_all() for data, _ in fit["kept"]]
        kept = {table.column_names[0]: whole(table.column(0)) for table in tables}
        return cls(fit["mixture"], kept, encoding.standardized())

    @property
    def chunk_rows(self) -> int:
        return chunk_rows(self.mixture["width"])

    @property
    def schema(self) -> pa.Schema:
        return self.draw(1, Secret.from_seed(0)).schema

    @property
    def named(self) -> dict[str, pa.Array]:
        kinds = [kind for kind in self.encoding.columns if type(kind) is Category]
        named = {kind.name: pa.array(kind.named, pa.string()) for kind in kinds}
        return named | {name: values.drop_null() for name, values in self.kept.items()}

    @property
    def people(self) -> float:
        return float(_array(self.mixture["sizes"]).sum())

    @property
    def smallest_group(self) -> float:
        return float(_array(self.mixture["sizes"]).min())

    def draw(self, rows: int, secret: Secret) -> pa.Table:
        stored, arrays = self.mixture, ("sizes", "centres", "deviations", "factors", "unique")
        mixture = Mixture(*(_array(stored[name]) for name in arrays))
        groups = mixture.groups(rows, secret)
        values, is_number = np.empty((rows, stored["width"])), np.ones(stored["width"], bool)
        for number, (start, packed) in enumerate(stored["category_spans"]):
            points, shares = _array(packed), _array(stored["categories"][number])
            codes = choose(shares, groups, secret.derive("category", number))
            values[:, start : start + len(points)] = points.T[codes]
            is_number[start : start + len(points)] = False
        values[:, is_number] = mixture.numbers(groups, secret)
        if stored["bounds"]:
            values = np.where(is_number, values.clip(*map(_array, stored["bounds"])), values)
        columns: dict[str, pa.Array] = {}
        counts = {start: _array(points).shape[1] for start, points in stored["share_spans"]}
        for kind in self.encoding.columns:
            span = self.encoding.spans[kind.name]
            columns |= self._decoded(kind, values[:, span], counts.get(span.start))
        for number, (name, kept) in enumerate(self.kept.items()):
            shares = _array(stored["kept"][number])
            columns[name] = kept.take(choose(shares, groups, secret.derive("kept", number)))
        return pa.table(columns)

    def _decoded(self, kind: Kind, values: Array, count: int | None) -> dict[str, pa.Array]:
        """`count` is how many of a summary's shares were drawn."""
        style = self.encoding.style
        if isinstance(kind, Number):
            shift, scale = kind.units(style)
            numbers = shift + scale * values[:, 0]
            numbers = exponential(numbers, kind.unit) if isinstance(kind, Log) else numbers
            declared = pa.timestamp("us") if kind.is_time else pa.float64()
            return {kind.name: from_numbers(numbers, declared, kind.is_time)}
        assert isinstance(kind, Category)
        points = kind.points(style)
        if not isinstance(kind, Shares):
            values_of_points = pa.array([*kind.named, None], pa.string())
            return {kind.name: values_of_points.take(nearest(values, points.T))}
        corners = np.vstack([points, np.ones(points.shape[1])])[:, :count]
        parts = onto_simplex(np.c_[values, np.ones(len(values))] @ np.linalg.pinv(corners).T)
        return dict(zip(kind.parts, map(pa.array, parts.T), strict=False))


def _array(packed: list[Any]) -> Array:
    dtype, shape, data = packed
    return np.frombuffer(zlib.decompress(base64.b64decode(data)), dtype).reshape(shape)
