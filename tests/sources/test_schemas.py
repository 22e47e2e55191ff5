"""What a lake's columns are, and how blocks hold them."""

import datetime as dt
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ppdm_dask import InputError, Job, inspect, release
from tests.support.lakes import write
from tests.support.sources import blocks_of, column_of, open_source, rows_of
from tests.support.tables import anyway, blobs, named, read

pytestmark = pytest.mark.judging("brief")


def test_a_column_whose_types_conflict_is_never_touched_for_the_others(tmp_path):
    write(tmp_path, [pa.table({"a": [1], "x": [1]}), pa.table({"a": ["one"], "x": [2]})])
    assert column_of(tmp_path, "x") == [1, 2]
    with pytest.raises(InputError, match="--drop the column"):
        column_of(tmp_path, "a")


@pytest.mark.parametrize("name", ["postcode", "customer_id"])
def test_dropping_it_is_enough_for_every_command(tmp_path, out, name):
    ids = np.arange(200)
    parts = [pa.table({**named(blobs(200, 2)), name: values}) for values in (ids, ids.astype(str))]
    write(tmp_path / "source", parts)
    assert inspect(tmp_path / "source", Job(drop=name)).rows == 400
    assert release(tmp_path / "source", out, anyway("microaggregate", drop=name)).rows == 400


@pytest.mark.parametrize("far", [dt.datetime(9999, 12, 31), dt.date(9999, 12, 31)])
def test_year_9999_beside_nanoseconds(tmp_path, far):
    write(
        tmp_path, [pa.table({"t": pa.array([1_001], pa.timestamp("ns"))}), pa.table({"t": [far]})]
    )
    assert column_of(tmp_path, "t") == [
        dt.datetime(1970, 1, 1, 0, 0, 0, 1),
        dt.datetime(9999, 12, 31),
    ]


def test_a_named_range_index_is_a_column_in_each_file(tmp_path, small_blocks):
    indexes = [
        pd.RangeIndex(1, 1_201),
        pd.RangeIndex(9_000, 3_000, -4),
        pd.Index([7, 2_000, 2_002]),
    ]
    for number, index in enumerate(indexes):
        frame = pd.DataFrame({"twice": 2 * index}, index.rename("id"))
        frame.to_parquet(tmp_path / f"{number}.parquet", row_group_size=700)
    assert column_of(tmp_path, "id") == [each for index in indexes for each in index]
    rows = rows_of(tmp_path, "twice<7000", "twice>1500").to_pydict()
    assert len(rows["id"]) == 450 + 124 + 2
    assert rows["twice"] == [2 * each for each in rows["id"]]


def test_a_range_index_that_no_longer_fits_the_rows_is_not_invented(tmp_path):
    write(tmp_path, [pa.table(pd.DataFrame({"x": [1, 2, 3]}).rename_axis("id"))[1:]])
    write(tmp_path, [pa.table({"x": [1]}, metadata={"pandas": "{cut short"})], "other")
    assert rows_of(tmp_path).column_names == ["x"]


@pytest.mark.parametrize(
    ("layouts", "is_one_table"),
    [
        (["id age income", "order amount"], False),
        (["id age income", "id order amount"], False),
        (["id age __index_level_0__", "id amount __index_level_0__"], False),
        (["id", "id age income visits"], True),
        (["id age income", "id age salary", "id age salary visits region"], True),
    ],
)
def test_two_tables_in_a_folder_are_refused_and_one_that_evolves_is_read(
    tmp_path, layouts, is_one_table
):
    write(tmp_path, [pa.table({name: [1] for name in layout.split()}) for layout in layouts])
    if is_one_table:
        assert len(rows_of(tmp_path)) == len(layouts)
    else:
        with pytest.raises(InputError, match=r"00000.* and .*00001.* different tables.*--join"):
            rows_of(tmp_path)


def test_periods_and_intervals_keep_their_types_in_a_fresh_process(tmp_path):
    months = pd.period_range("2020-01", periods=2, freq="M")
    pd.DataFrame({"month": months, "band": pd.interval_range(0, 2)}).to_parquet(tmp_path / "0")
    script = (
        "import sys; from ppdm_dask.engine import Runner; from ppdm_dask.sources import locate\n"
        "with locate(sys.argv[1]).open(Runner()) as table:\n"
        "    [block] = table.reduce('Reading', table.schema.names, lambda block: [block])\n"
        "print(*(kind.extension_name for kind in block.table.schema.types))"
    )
    found = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert found.split() == ["pandas.period", "pandas.interval"]


def test_a_kept_period_stays_a_period(tmp_path, out):
    months = pd.period_range("2020-01", periods=3, freq="M")[np.arange(300) % 3]
    pd.DataFrame({**named(blobs(300, 2)), "month": months}).to_parquet(tmp_path / "0")
    release(tmp_path / "0", out, anyway("rotate", keep="month"))
    assert sorted(read(out)["month"]) == sorted(months)


MEASURE = """
import sys, pyarrow as pa
from ppdm_dask.engine import Runner
from ppdm_dask.sources import locate
for file in sys.argv[1:]:
    with locate(file).open(Runner()) as table:
        print(table.reduce("", ["text"], lambda block: len(block.table["text"].unique())))
print(pa.default_memory_pool().max_memory())
"""


def test_long_repeated_text_is_never_decoded_for_a_whole_block(tmp_path):
    entries = ["x" * 996 + f"{n:04d}" for n in range(3_000)]
    text = pa.DictionaryArray.from_arrays(np.arange(300_000, dtype=np.int32) // 100, entries)
    ways = {
        "dictionary": {"dictionary_pagesize_limit": 2**30},
        "delta": {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"},
    }
    for name, options in ways.items():
        with pq.ParquetWriter(
            tmp_path / name, pa.schema({"text": text.type}), store_schema=False, **options
        ) as file:
            file.write_table(pa.table({"text": text}))
    command = [sys.executable, "-c", MEASURE, *(tmp_path / name for name in ways)]
    *distinct, peak = map(int, subprocess.check_output(command).split())
    assert distinct == [3_000, 3_000]
    assert peak < 150e6  # Decoded, it is 300 MB.


@pytest.mark.parametrize("ids", ["abcd", "abcc", "dcba", ["a", "b", None, "c"]])
def test_each_text_is_in_its_blocks_dictionary_once(ids):
    ids = [f"{n:03d}" for n in range(100)] + list(ids)
    with open_source(pa.table({"id": ids})) as table:
        [block] = blocks_of(table)
    assert block.table["id"].to_pylist() == ids
    assert sorted(block.table["id"].chunk(0).dictionary.to_pylist()) == sorted(set(ids) - {None})
