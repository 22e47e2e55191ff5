"""A Parquet lake as one table that is read in passes."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller

import numpy as np
import pyarrow as pa

from ppdm_dask.engine import Runner
from ppdm_dask.errors import InputError, PpdmError, RunError
from ppdm_dask.location import Location
from ppdm_dask.sources.blocks import block_rows, most_blocks
from ppdm_dask.sources.parquet.footers import Footer, read_footers
from ppdm_dask.sources.parquet.listing import File, Listing
from ppdm_dask.sources.parquet.partition import Partition, plan
from ppdm_dask.sources.parquet.schema import Unified
from ppdm_dask.sources.table import Scan, Table
from ppdm_dask.summary import Array

FOOTERS_PER_TASK = 200


@dataclass(frozen=True)
class ParquetSource:
    listing: Listing

    def open(self, runner: Runner) -> AbstractContextManager["Lake"]:
        return Lake.open(self.listing, runner)

    def overlaps(self, place: Location) -> bool:
        return self.listing.overlaps(place)

    def __str__(self) -> str:
        return str(self.listing.source)


@dataclass
class Lake(Table):
    listing: Listing
    footers: list[Footer]
    unified: Unified
    rows: int
    runner: Runner

    @classmethod
    @contextmanager
    def open(cls, listing: Listing, runner: Runner) -> Iterator["Lake"]:
        """A failure while the lake is open is blamed on a change in it, if there was one."""
        files = listing.files
        try:
            runner.require_on_workers(
                partial(_all_exist, [files[0].location, files[-1].location]),
                f"can't see the source {listing.source}. Use storage that all workers share.",
            )
            batches: list[list[File]] = [
                files[start : start + FOOTERS_PER_TASK]
                for start in range(0, len(files), FOOTERS_PER_TASK)
            ]
            footers = runner.reduce("Reading footers", read_footers, batches)
            rows = sum(sum(footer.row_groups) for footer in footers)
            if not rows:
                raise InputError(f"{listing.source} has no rows. Check the path.")
            yield cls(listing, footers, Unified.of(footers), rows, runner)
        except (InputError, RunError):
            _check_unchanged(listing)
            raise

    def __post_init__(self) -> None:
        self.name, self.schema = str(self.listing.source), self.unified.schema
        self.files, self.blank = len(self.listing.files), frozenset(self.unified.blank)
        stored = sum(footer.size for footer in self.footers) // self.rows
        self.row_bytes = max(8 * len(self.schema), stored * 3 // 4)

    def count_rows(self) -> int:
        return self.rows

    def scan(self, columns: pa.Schema) -> Scan:
        return methodcaller("blocks", columns)

    def untyped(self, names: Iterable[str]) -> "Lake":
        """The lake without a guess at the type of those of these columns that have no values."""
        blank = self.unified.blank.intersection(names)
        schema = pa.schema(f.with_type(pa.null()) if f.name in blank else f for f in self.schema)
        return replace(self, unified=replace(self.unified, schema=schema))

    def check_unchanged(self) -> None:
        _check_unchanged(self.listing)

    def partitions(self, width: int = 0, held_per_row: float = 0) -> list[Partition]:
        rows = block_rows(self.row_bytes, width)
        return plan(self.footers, rows, most_blocks(rows, held_per_row))

    def select(self, names: Iterable[str]) -> pa.Schema:
        schema = super().select(names)
        for name in schema.names:
            if name in self.unified.conflicts:
                raise InputError(self.unified.conflicts[name])
        return schema

    def sample_positions(self, size: int, rng: np.random.Generator) -> Array:
        return np.sort(rng.choice(self.rows, min(size, self.rows), replace=False, shuffle=False))


def _all_exist(places: list[Location]) -> bool:
    return all(place.exists() for place in places)


def _check_unchanged(listing: Listing) -> None:
    try:
        unchanged = Listing.of(listing.source) == listing
    except PpdmError:
        unchanged = False
    if not unchanged:
        raise RunError(
            f"{listing.source} changed during the run, so nothing was published. "
            "Run again once its writer has finished."
        ) from None
