"""Views that change how a table's text is read: as a plain type, as ids, or cut short."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppdm_dask.arrow import TEXT_TYPES, compact, value_type, whole
from ppdm_dask.columns.kinds import Kind
from ppdm_dask.shapes import PLAIN_TYPES, SHAPES, as_type, plain_type, shapes
from ppdm_dask.sources import Block, Table
from ppdm_dask.sources.blocks import conform
from ppdm_dask.sources.table import Scan
from ppdm_dask.sources.views import Renamed, View
from ppdm_dask.summary import Array
from ppdm_dask.text import NULLS

Conversion = Callable[[pa.Array, pa.DataType], pa.Array]  # Of text, value by value.

LONGEST, KEPT = 400, 80  # Bytes.


def typed(table: Table, columns: Collection[str], kinds: Sequence[Kind] = ()) -> Table:
    """With each of these columns in the type that all its values plainly have. It takes a pass.

    So are the columns of `kinds`, where they can read that type and weren't chosen for text.
    One person's value can change such a type, so it is for real rows and for the owner only.
    """
    readers = {kind.name: kind for kind in kinds if not kind.plain}
    types = {name: kind for name, kind in table.untyped.items() if name in {*columns, *readers}}
    known, found = {name: kind for name, kind in types.items() if kind}, {}
    if unknown := [name for name in types if name not in known]:
        for name, counts in (table.reduce("Finding types", unknown, _count_shapes) or {}).items():
            own = {SHAPES[at] for at in np.flatnonzero(counts)} - {"null"}
            if own and (plain := plain_type(own)):  # An empty column stays text.
                found[name] = PLAIN_TYPES[plain]
    for each, convert in ((known, pc.cast), (found, as_type)):
        readable = {n: t for n, t in each.items() if n not in readers or readers[n].accepts(t)}
        table = _converted(table, readable, convert)
    return table


def with_ids(table: Table, columns: Collection[str], others: Collection[Table]) -> Table:
    """With ids that match those in typed tables: `7.0` is 7, `NA` is none, and a date is one."""
    types = {name: pa.string() for name in columns if name in table.untyped}
    for field in (field for other in others for field in other.schema):
        if field.name in types and field.type in (pa.date32(), pa.bool_()):
            types[field.name] = field.type
    return _converted(table, types, _as_ids)


def _converted(table: Table, types: Mapping[str, pa.DataType], convert: Conversion) -> Table:
    if isinstance(table, Renamed):
        own = {table.names[name]: kind for name, kind in types.items()}
        return Renamed(_converted(table.table, own, convert), table.names)
    return _Converted(table, types, convert) if types else table


class _Converted(View):
    def __init__(self, table: Table, types: Mapping[str, pa.DataType], convert: Conversion) -> None:
        super().__init__(table)
        self.types, self.convert = types, convert
        self.schema = pa.schema((f.name, types.get(f.name, f.type)) for f in table.schema)
        texts = {field.name for field in self.schema if field.type == pa.string()}
        self.untyped = {name: kind for name, kind in table.untyped.items() if name in texts}

    def scan(self, columns: pa.Schema) -> Scan:
        return self._changing(columns.names, partial(_convert, columns, self.types, self.convert))


def _convert(
    schema: pa.Schema, types: Mapping[str, pa.DataType], convert: Conversion, block: Block
) -> Block:
    table = block.table
    for name in types.keys() & set(schema.names):
        text = whole(table[name])
        values = convert(text.dictionary, types[name]).take(text.indices)
        table = table.set_column(schema.get_field_index(name), name, values)
    return replace(block, table=conform(table, schema, block.origin(block.start)))


def _count_shapes(block: Block) -> dict[str, Array]:
    return {
        name: np.bincount(shapes(compact(whole(text)).dictionary), minlength=len(SHAPES))
        for name, text in zip(block.table.column_names, block.table.columns, strict=True)
    }


def _as_ids(text: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind != pa.string():
        return as_type(text, kind)
    text = pc.if_else(pc.is_in(text, pa.array(NULLS)), None, text)
    return pc.replace_substring_regex(text, r"^(-?\d+)[.,]0+$", r"\1")


def abridged(table: Table, columns: Collection[str]) -> Table:
    """With those of `columns` that are its text abridged."""
    if isinstance(table, Renamed):
        own = [old for new, old in table.names.items() if new in columns]
        return Renamed(abridged(table.table, own), table.names)
    texts = {f.name for f in table.schema if f.name in columns and value_type(f.type) in TEXT_TYPES}
    return Abridged(table, texts) if texts else table


class Abridged(View):
    """For a sample of notes to fit in memory, a long value becomes its start and digest."""

    def __init__(self, table: Table, columns: set[str]) -> None:
        super().__init__(table)
        self.columns = columns

    def scan(self, columns: pa.Schema) -> Scan:
        return self._changing(columns.names, partial(_abridge, self.columns & set(columns.names)))


def _abridge(names: set[str], block: Block) -> Block:
    table = block.table
    for name in names:
        at = table.schema.get_field_index(name)
        table = table.set_column(at, name, _shortened(whole(table[name])))
    return replace(block, table=table)


def _shortened(text: pa.DictionaryArray) -> pa.DictionaryArray:
    entries = text.dictionary.view(pa.binary())
    is_long = pc.greater(pc.binary_length(entries), LONGEST)
    if not is_long.true_count:
        return text
    pa.default_memory_pool().release_unused()  # Earlier blocks' text, which Arrow would hold on to.
    places = pc.indices_nonzero(is_long).to_pylist()
    short = pa.array([_short(entries[at].as_py()) for at in places], pa.string())
    entries = pc.replace_with_mask(text.dictionary, is_long, short)
    return pa.DictionaryArray.from_arrays(text.indices, entries)


def _short(value: bytes) -> str:
    return f"{value[:KEPT].decode(errors='ignore')}... ({sha256(value).hexdigest()[:16]})"
