"""How long a block is, and how it holds its columns, whatever the source."""

from collections.abc import Mapping

import pyarrow as pa

from ppdm_dask.arrow import TEXT_TYPES, compact, value_type
from ppdm_dask.errors import InputError

BLOCK_ROWS = 2**19
BLOCK_BYTES = 2**26
HELD_BYTES = 2**27
CODED_TEXT = pa.dictionary(pa.int32(), pa.string())


def block_rows(row_bytes: int, width: int) -> int:
    """The rows in a block, if each is read as `row_bytes` and grows to `width` numbers."""
    return max(min(BLOCK_ROWS, BLOCK_BYTES // max(row_bytes, 4 * width, 1)), 1)


def most_blocks(rows_in_block: int, held_per_row: float) -> int:
    """The blocks that one task may read, if it keeps `held_per_row` bytes of each row."""
    return max(int(HELD_BYTES / held_per_row) // rows_in_block, 1) if held_per_row else 2**31


def conform(
    columns: Mapping[str, pa.Array], rows: int, schema: pa.Schema, origin: object
) -> pa.Table:
    """The columns in the schema's types, with text dictionary-coded. An absent one is null."""
    conformed = {}
    for name, declared in zip(schema.names, schema.types, strict=True):
        kind = CODED_TEXT if value_type(declared) in TEXT_TYPES else value_type(declared)
        column = columns.get(name)
        if column is None or column.null_count == rows:
            column = pa.nulls(rows, kind)
        try:
            conformed[name] = _as_text(column) if kind == CODED_TEXT else column.cast(kind)
        except pa.ArrowException:
            raise InputError(
                f"Column {name!r} in {origin} has a value that doesn't fit {declared}, "
                "the type that its parts have in common. Rewrite them with one type."
            ) from None
    return pa.table(conformed)


def _as_text(column: pa.Array) -> pa.Array:
    if not pa.types.is_dictionary(column.type):
        return column.cast(pa.string()).dictionary_encode()
    return (compact(column) if len(column.dictionary) > len(column) else column).cast(CODED_TEXT)
