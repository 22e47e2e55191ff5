"""A first pass over CSV files, for what a Parquet footer would say: names, types and rows."""

import gzip
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from ppdm_dask.arrow import whole
from ppdm_dask.engine import Runner
from ppdm_dask.errors import InputError
from ppdm_dask.location import Location
from ppdm_dask.sources.blocks import gathered
from ppdm_dask.sources.csv.cells import Dialect
from ppdm_dask.sources.csv.readings import READINGS, Reading, chosen, still_fitting
from ppdm_dask.sources.files.contents import Contents, File, Piece
from ppdm_dask.sources.schema import FileSchema, check_distinct, check_width

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
MOST_TITLE_ROWS = 20
SURVEYED_ROWS = 2**16  # At a time.
# What pandas calls a column that it read with no name, such as the index that it wrote earlier.
UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?")
TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)


def survey(runner: Runner, files: Sequence[File], tested: Collection[str]) -> list[Contents]:
    """Every value in every file has a say in its column's type, so none fails to fit later."""
    if not (files[0].location.is_local or files[0].location.is_s3):
        raise InputError(
            f"CSV is read from local disks and S3 only. Copy {files[0].location} there."
        )
    surveys = runner.reduce("Reading CSV", _survey_file, [file.location for file in files])
    fitting: dict[str, set[Reading]] = {}
    for each in surveys:
        for name in each.columns:
            fitting[name] = fitting.get(name, each.fitting[name]) & each.fitting[name]
    readings = {name: chosen(fitting[name]) for name in fitting}
    return [each.contents(file, readings) for file, each in zip(files, surveys, strict=True)]


@dataclass(frozen=True)
class CsvReader:
    dialect: Dialect
    offset: int  # The rows down to the header.
    columns: dict[str, tuple[int, Reading | None]]

    def __call__(self, piece: Piece, names: Sequence[str], rows: int) -> Iterator[pa.Table]:
        wanted = {name: self.columns[name] for name in names if name in self.columns}
        indices = [index for index, _ in wanted.values()]
        for cells in gathered(
            self.dialect.rows(indices, self.offset + piece.first, piece.rows), rows
        ):
            table = cells.select([])
            for name, (index, reading) in wanted.items():
                text = whole(cells[f"c{index}"])
                table = table.append_column(name, reading.parse(text) if reading else text)
            yield table


@dataclass(frozen=True)
class _Surveyed:
    dialect: Dialect
    offset: int
    columns: dict[str, int]
    fitting: dict[str, set[Reading]]
    rows: int
    size: int

    def contents(self, file: File, readings: dict[str, Reading | None]) -> Contents:
        columns = {name: (index, readings[name]) for name, index in self.columns.items()}
        types = {n: reading.type if reading else pa.string() for n, (_, reading) in columns.items()}
        blank = frozenset(name for name in columns if _is_blank(self.fitting[name]))
        layout = FileSchema(file.location, types, blank, not self.rows)
        reader = CsvReader(self.dialect, self.offset, columns)
        return Contents(file, layout, reader, [self.rows], self.size)


def _survey_file(file: Location) -> list[_Surveyed]:
    if file.name.lower().endswith(".gz"):
        _check_gzip(file)
    dialect = Dialect.sniffed(file)
    check_width(dialect.width)
    offset, header = _header(dialect)
    fitting = [set(READINGS) for _ in header]
    rows, size, last = 0, 0, ""
    for table in gathered(dialect.rows(range(dialect.width), offset), SURVEYED_ROWS):
        fitting = list(map(still_fitting, fitting, map(whole, table.columns)))
        rows, size = rows + len(table), size + table.nbytes
        last = table.column(0)[-1].as_py() or ""
    _check_header(file, header, fitting)
    if TOTAL.fullmatch(last) and rows > 1:
        raise InputError(
            f"The last row of {file} is a total, and would pass for a person. Remove it."
        )
    named = {
        index: name for index, name in enumerate(header) if name and not UNNAMED.fullmatch(name)
    }
    check_distinct(list(named.values()), file)
    columns = {name: index for index, name in named.items()}
    return [
        _Surveyed(dialect, offset, columns, {n: fitting[i] for n, i in columns.items()}, rows, size)
    ]


def _header(dialect: Dialect) -> tuple[int, list[str | None]]:
    """A spreadsheet pads a title to the table's width, so it is a row with only a first cell."""
    top = dialect.rows(range(dialect.width), limit=max(MOST_TITLE_ROWS + 1 - dialect.skip, 0))
    rows = [list(row.values()) for table in top for row in table.to_pylist()]
    for count, cells in enumerate(rows, 1):
        if any(cells[1:]) or (dialect.width == 1 and not re.search(r"[,;\t]", cells[0])):
            return count, cells
    if not (rows or dialect.skip):
        raise InputError(f"{dialect.file} is empty. Remove it, or write it again.")
    raise InputError(
        f"{dialect.file} has no header that fits its rows. Look for uneven rows, a quote that is "
        "never closed, or a long text above the table."
    )


def _check_header(file: Location, header: list[str | None], fitting: list[set[Reading]]) -> None:
    """A row of data must never pass for the header: its values would be published as names."""
    typed = [
        (name, fits)
        for name, fits in zip(header, fitting, strict=True)
        if name and fits and not _is_blank(fits)
    ]
    if typed:
        is_data = all(still_fitting(fits, pa.array([name])) for name, fits in typed)
    else:
        is_data = any("@" in name or not any(map(str.isalpha, name)) for name in header if name)
    if is_data:
        raise InputError(
            f"{file} has no header with a cell for each column: its first full row looks like "
            "data. Name every column, in words. In R, use write.csv, or col.names = NA."
        )
    # pandas and R write their row labels first, with no name.
    for number, (name, fits) in enumerate(zip(header, fitting, strict=True), 1):
        if number > 1 and not name and not _is_blank(fits):
            raise InputError(
                f"Column {number} of {file} has no name. Name it, or remove any title or other "
                "rows above the header."
            )


def _is_blank(fitting: set[Reading]) -> bool:
    return len(fitting) == len(READINGS)


def _check_gzip(file: Location) -> None:
    """DuckDB ignores gzip's checksum, and would read a flipped bit as other rows."""
    try:
        with file.open("rb") as stream, gzip.open(stream) as unzipped:
            while unzipped.read(2**22):
                pass
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{file} is a truncated or damaged gzip file. Write it again.") from None
