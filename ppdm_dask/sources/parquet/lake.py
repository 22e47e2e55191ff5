"""Data files as one table that is read in passes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import value_type
from ppdm_dask.engine import Runner
from ppdm_dask.errors import InputError, RunError
from ppdm_dask.location import Location
from ppdm_dask.sources.blocks import block_rows, cast, most_blocks
from ppdm_dask.sources.parquet.files import Contents, File
from ppdm_dask.sources.parquet.footers import read_footers
from ppdm_dask.sources.parquet.listing import Listing
from ppdm_dask.sources.parquet.partition import Partition, plan
from ppdm_dask.sources.schema import Layout, Unified, check_one_table
from ppdm_dask.sources.table import Scan, Table
from ppdm_dask.sources.where import Condition, columns_named
from ppdm_dask.summary import Array

# A file format's first look at its files, given the columns that `--where` tests.
Survey = Callable[[Runner, Sequence[File], Collection[str]], list[Contents]]


class Lake(Table):
    """Leaves out the row groups that can't match `where`. It doesn't filter the others."""

    listing: Listing

    def __init__(
        self,
        name: str,
        contents: Sequence[Contents],
        unified: Unified,
        runner: Runner,
        where: Sequence[str] = (),
        check: Callable[[], None] | None = None,
    ) -> None:
        self.name, self.runner, self.files, self._check = name, runner, len(contents), check
        self.schema, self.blank, self.unreadable = unified.schema, unified.blank, unified.conflicts
        conditions = [Condition.parse(text, self.schema.names) for text in where]
        self.contents = [_narrowed(each, conditions, self.schema) for each in contents]
        stored_rows = sum(sum(each.row_groups) for each in contents)
        self.rows = sum(map(_rows_to_read, self.contents))
        if not self.rows:
            raise no_rows(name, where if stored_rows else ())
        stored = sum(each.size for each in contents) // stored_rows
        self.row_bytes = max(8 * len(self.schema), stored * 3 // 4)

    @classmethod
    def open(cls, listing: Listing, runner: Runner) -> AbstractContextManager["Lake"]:
        return ParquetSource(listing).open(runner)

    def count_rows(self) -> int:
        return self.rows

    def partitions(self, width: int = 0, held_per_row: float = 0) -> list[Partition]:
        rows = block_rows(self.row_bytes, width)
        return plan(self.contents, rows, most_blocks(rows, held_per_row))

    def scan(self, columns: pa.Schema) -> Scan:
        return methodcaller("blocks", columns)

    def check_unchanged(self) -> None:
        if self._check:
            self._check()

    def untyped(self, names: Iterable[str]) -> "Lake":
        """The lake without a guess at the type of those of these columns that have no values."""
        from copy import copy

        blank, lake = self.blank.intersection(names), copy(self)
        lake.schema = pa.schema(
            f.with_type(pa.null()) if f.name in blank else f for f in self.schema
        )
        return lake

    def sample_positions(self, size: int, rng: np.random.Generator) -> Array:
        return np.sort(rng.choice(self.rows, min(size, self.rows), replace=False, shuffle=False))


def no_rows(name: object, where: Sequence[str]) -> InputError:
    if where:
        return InputError(f"{name} has no rows that meet --where. Check its values.")
    return InputError(f"{name} has no rows. Check the path.")


def check_visible(runner: Runner, files: Sequence[File], name: object) -> None:
    runner.require_on_workers(
        partial(_all_exist, [files[0].location, files[-1].location]),
        f"can't see the source {name}. Use storage that all workers share.",
    )


def matching(
    files: Sequence[File], conditions: Sequence[Condition], schema: pa.Schema
) -> list[File]:
    """The files whose partition values don't rule them out."""
    for condition in conditions:
        if (name := condition.column) in schema.names:
            values = pa.array(
                [f.partition_values.get(name) for f in files], schema.field(name).type
            )
            passes = zip(files, condition.holds(values), strict=True)
            files = [file for file, holds in passes if holds or name not in file.partition_values]
    return list(files)


def _narrowed(contents: Contents, conditions: Sequence[Condition], schema: pa.Schema) -> Contents:
    possible = np.ones(len(contents.row_groups), bool)
    for condition in conditions:
        if condition.column not in contents.layout.types:
            possible &= bool(matching([contents.file], [condition], schema))
        elif condition.column in contents.bounds:
            kind = value_type(schema.field(condition.column).type)
            with suppress(pa.ArrowException):  # If it is used, reading says what doesn't fit.
                bounds = [cast(bound, kind) for bound in contents.bounds[condition.column]]
                possible &= condition.may_hold(*bounds)
    return replace(contents, skipped=frozenset(np.flatnonzero(~possible).tolist()))


def _rows_to_read(contents: Contents) -> int:
    ends = np.cumsum([0, *contents.row_groups])
    live = np.diff(ends - contents.file.deleted_rows().searchsorted(ends))
    return int(np.delete(live, list(contents.skipped)).sum())


def _all_exist(places: list[Location]) -> bool:
    return all(place.exists() for place in places)


@dataclass(frozen=True)
class ParquetSource:
    """A file, a folder or a glob of files of one format."""

    listing: Listing
    where: Sequence[str] = ()
    survey: Survey = read_footers

    @contextmanager
    def open(self, runner: Runner) -> Iterator[Lake]:
        """A failure while the lake is open is blamed on a change in it, if there was one."""
        partitioned = {name for file in self.listing.files for name in file.partition_values}
        check = partial(self._check_unchanged, partitioned)
        try:
            contents = self._surveyed(runner, partitioned)
            # A column in a file outranks a folder's name, so it can't be skipped by that name.
            stored = partitioned.intersection(n for each in contents for n in each.layout.types)
            if self._chosen(self.listing, stored) != self.listing.files:
                partitioned -= stored
                contents = self._surveyed(runner, partitioned)
            check_one_table([each.layout for each in contents])
            unified = Unified.of(_with_partition_columns(contents))
            lake = Lake(str(self), contents, unified, runner, self.where, check)
            lake.listing = self.listing
            yield lake
        except (InputError, RunError):
            check()
            raise

    def overlaps(self, place: Location) -> bool:
        return self.listing.overlaps(place)

    def __str__(self) -> str:
        return str(self.listing.source)

    def _chosen(self, listing: Listing, partitioned: set[str]) -> list[File]:
        conditions = [Condition.parse(text, partitioned) for text in self.where]
        schema = pa.schema((name, pa.string()) for name in partitioned)
        # With none left, one file still has to show whether it holds the column itself.
        return matching(listing.files, conditions, schema) or listing.files[:1]

    def _surveyed(self, runner: Runner, partitioned: set[str]) -> list[Contents]:
        files = self._chosen(self.listing, partitioned)
        check_visible(runner, files, self)
        return self.survey(runner, files, columns_named(self.where))

    def _check_unchanged(self, partitioned: set[str]) -> None:
        """A writer is free to add to the partitions that are skipped."""
        before = self._chosen(self.listing, partitioned)
        try:
            unchanged = self._chosen(Listing.of(self.listing.source), partitioned) == before
        except InputError:
            unchanged = False
        if not unchanged:
            raise RunError(
                f"{self} changed during the run, so nothing was published. "
                "Run again once its writer has finished."
            ) from None


def _with_partition_columns(contents: Sequence[Contents]) -> list[Layout]:
    """Files with the same columns go on sharing one dictionary of them."""
    shared: dict[tuple[object, ...], dict[str, pa.DataType]] = {}
    layouts = []
    for each in contents:
        own, named = each.layout.types, each.file.partition_values
        if (key := (id(own), *named)) not in shared:
            shared[key] = own | {name: pa.string() for name in named if name not in own}
        layouts.append(replace(each.layout, types=shared[key]))
    return layouts
