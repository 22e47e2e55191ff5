"""pandas and Dask dataframes. A named index is a column, and an unnamed one is left out."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import dask
import pyarrow as pa
import xxhash

from ppdm_dask.engine import Runner
from ppdm_dask.errors import InputError, RunError
from ppdm_dask.location import Location
from ppdm_dask.sources.blocks import block_rows, conform
from ppdm_dask.sources.memory import MemorySource
from ppdm_dask.sources.schema import FileSchema, Unified, check_distinct
from ppdm_dask.sources.table import Block, Scan, Source, Table

NAME = "the dataframe"
CHECKED_ROWS = 100


def find(source: Any, where: Sequence[str]) -> Source | None:
    if isinstance(source, pa.Table):
        check_distinct(source.column_names, "the Arrow table")
        return MemorySource(source, "the Arrow table")
    # Whoever holds a dataframe has imported its library. Others are spared the wait.
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        table, unreadable = _to_arrow(source)
        return MemorySource(table, NAME, unreadable)
    if "dask.dataframe" in sys.modules and isinstance(
        source, sys.modules["dask.dataframe"].DataFrame
    ):
        return DaskSource(source)
    return None


@dataclass(frozen=True, repr=False)
class DaskSource:
    frame: Any

    @contextmanager
    def open(self, runner: Runner) -> Iterator[Table]:
        from distributed import futures_of

        if type(runner) is Runner and futures_of(self.frame):
            raise InputError(
                "The dataframe is persisted on a cluster. Pass its client as `client`."
            )
        yield DaskTable(self.frame, runner)

    def overlaps(self, place: Location) -> bool:
        return False

    def __str__(self) -> str:
        return NAME


class DaskTable(Table):
    """Each pass computes the dataframe again, one partition to a task, unless it is persisted."""

    def __init__(self, frame: Any, runner: Runner) -> None:
        self.name, self.runner = NAME, runner
        # Dask's other shuffles give the rows in another order each time.
        with dask.config.set({"dataframe.shuffle.method": "tasks"}):
            self.parts = frame.to_delayed()
        # `meta` can't be trusted for the types of objects and categories.
        items = list(enumerate(self.parts))
        self.surveys: list[_Survey] = runner.reduce("Reading the dataframe", _survey, items)
        self.rows = sum(each.rows for each in self.surveys)
        if not self.rows:
            raise InputError(f"There are no rows in {NAME}.")
        unified = Unified.of([each.layout for each in self.surveys])
        failed = {name: why for each in self.surveys for name, why in each.unreadable.items()}
        self.schema, self.unreadable = unified.schema, unified.conflicts | failed
        self.blank = unified.blank.difference(failed)
        size = sum(each.size for each in self.surveys)
        self.row_bytes = max(size // self.rows, 8 * len(self.schema))

    def count_rows(self) -> int:
        return self.rows

    def partitions(self, width: int = 0, held_per_row: float = 0) -> list[Any]:
        partitions, start, step = [], 0, block_rows(self.row_bytes, width)
        for part, survey in zip(self.parts, self.surveys, strict=True):
            partitions.append(_Part(part, start, step, survey.fingerprint))
            start += survey.rows
        return partitions

    def scan(self, columns: pa.Schema) -> Scan:
        return partial(_read, columns)


@dataclass(frozen=True, repr=False)
class _Survey:
    layout: FileSchema
    unreadable: dict[str, str]
    rows: int
    size: int
    fingerprint: int


class _Part(NamedTuple):
    frame: Any  # Delayed, until a task gets it.
    start: int
    block_rows: int
    fingerprint: int


def _survey(item: tuple[int, Any]) -> list[_Survey]:
    index, frame = item
    table, unreadable = _to_arrow(frame)
    types = dict(zip(table.column_names, table.schema.types, strict=True))
    blank = frozenset(name for name in types if table[name].null_count == len(table))
    layout = FileSchema(f"partition {index}", types, blank, not len(frame))
    return [_Survey(layout, unreadable, len(frame), table.nbytes, _fingerprint(frame))]


def _read(schema: pa.Schema, part: _Part) -> Iterator[Block]:
    if _fingerprint(part.frame) != part.fingerprint:
        raise RunError(
            "The dataframe gave other rows, or another order, when it was computed again, so "
            "nothing was published. Call its persist method first, or write it to Parquet."
        )
    for start in range(0, len(part.frame), part.block_rows):
        table, unreadable = _to_arrow(
            part.frame.iloc[start : start + part.block_rows], schema.names
        )
        if unreadable:
            raise InputError(next(iter(unreadable.values())))
        yield Block(conform(table, schema, NAME), part.start + start, _origin)


def _origin(position: int) -> str:
    return NAME


def _fingerprint(frame: Any) -> int:
    """Of the length and of evenly spaced rows: enough to notice a graph that is random."""
    rows = frame.iloc[:: max(len(frame) // CHECKED_ROWS, 1)]
    return xxhash.xxh3_64_intdigest(f"{len(frame)} {rows.to_csv()}".encode(errors="replace"))


def _to_arrow(frame: Any, names: Sequence[str] | None = None) -> tuple[pa.Table, dict[str, str]]:
    """The table, and the columns that are null in it because Arrow can't hold them."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    labelled = [*((name, frame.index.get_level_values(name)) for name in levels), *frame.items()]
    check_distinct([str(label) for label, _ in labelled], NAME)
    table, unreadable = pa.table([pa.nulls(len(frame))], [""]).select([]), {}
    for name, values in ((str(label), values) for label, values in labelled):
        if names is None or name in names:
            try:
                column = pa.array(values, from_pandas=True)
            except (pa.ArrowException, TypeError, ValueError, OverflowError):  # These quote values.
                column = pa.nulls(len(frame))
                unreadable[name] = (
                    f"Column {name!r} of {NAME} has no one type that Arrow can hold. "
                    "Convert it with astype, or --drop it."
                )
            table = table.append_column(name, column)
    return table, unreadable
