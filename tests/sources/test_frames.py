import datetime as dt
import pickle
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ppdm_dask import InputError, RunError, inspect
from ppdm_dask.engine import Runner
from ppdm_dask.sources.memory import InMemory
from tests.support.sources import assert_same_rows, blocks_of, column_of, rows_of


@pytest.fixture(params=["pandas", "dask"])
def held(request):
    with dask.config.set({"dataframe.convert-string": False}):
        yield (
            lambda frame: dd.from_pandas(frame, 3, sort=False) if request.param == "dask" else frame
        )


def test_indexes_categories_and_pandas_types(held):
    frame = pd.DataFrame(
        {
            "plan": pd.Categorical(["a", None, "b"], ["unused", "a", "b"]),
            "band": pd.cut([1, 5, 9], [0, 3, 10]),
            "month": pd.period_range("2020-01", periods=3, freq="M"),
            "note": pd.Series([None, None, "x"], dtype=object),
            7: pd.array([1, None, 3], "Int64"),
        }
    )
    assert rows_of(held(frame)).column_names == ["plan", "band", "month", "note", "7"]
    rows = rows_of(held(frame.rename_axis("id")))
    assert rows.select(["id", "plan", "note", "7"]).to_pydict() == {
        "id": [0, 1, 2],
        "plan": ["a", None, "b"],
        "note": [None, None, "x"],
        "7": [1, None, 3],
    }
    assert rows["month"].to_pandas().tolist() == frame["month"].tolist()
    assert rows["band"].to_pandas().tolist() == frame["band"].tolist()


def test_mixed_objects_are_text(held):
    frame = held(
        pd.DataFrame({"odd": pd.Series([1, "one", None] * 2, dtype=object), "x": range(6)})
    )
    assert column_of(frame, "odd", "x>2") == ["1", "one", None]


def test_objects_of_one_type_keep_it_for_real_rows(held):
    values = {
        "digits": ["12", None, "7"],
        "fee": [Decimal("1.50"), None, Decimal("20.25")],
        "size": [1e17, 1.125, None],
        "flag": [True, None, False],
        "day": [None, None, dt.date(2026, 1, 31)],
        "tags": [["a"], None, []],
    }
    assert rows_of(held(pd.DataFrame(values, dtype=object))).to_pydict() == values


def test_a_column_that_arrow_cannot_hold_matters_only_if_it_is_read(held):
    frame = held(pd.DataFrame({"odd": pd.Categorical([1, "secret"] * 3), "x": range(6)}))
    assert column_of(frame, "x", "x>3") == [4, 5]
    with pytest.raises(InputError, match="'odd' of the dataframe has no one type") as caught:
        rows_of(frame)
    assert "secret" not in str(caught.value)


def test_what_is_not_a_table_is_refused(held):
    with pytest.raises(InputError, match="no rows"):
        rows_of(held(pd.DataFrame({"x": []})))
    with pytest.raises(InputError, match="two columns named '1'"):
        rows_of(held(pd.DataFrame({1: [1], "1": [2]})))
    with pytest.raises(InputError, match="Can't read a Series"):
        inspect(held(pd.Series([1])))


def test_a_filtered_and_merged_dask_dataframe(people, small_blocks):
    frame = dd.from_pandas(people.to_pandas(), 5)
    left = frame[frame.customer_id >= "C002000"].drop(columns="age")
    merged = left.merge(frame[["customer_id", "age"]].repartition(npartitions=4), on="customer_id")
    assert_same_rows(rows_of(merged).select(people.column_names).cast(people.schema), people[2000:])


def test_a_dask_dataframe_that_changes_between_passes_fails():
    rng = np.random.default_rng(0)
    frame = dd.from_pandas(pd.DataFrame({"x": range(1_000)}), 2)
    shuffled = frame.map_partitions(lambda part: part.iloc[rng.permutation(len(part))], meta=frame)
    with pytest.raises(RunError, match="persist"):
        rows_of(shuffled)
    assert sorted(column_of(shuffled.persist(), "x")) == list(range(1_000))


def test_rows_in_memory_keep_their_positions_and_travel_alone(people, small_blocks):
    coded = people.set_column(0, "customer_id", people["customer_id"].dictionary_encode())
    table = InMemory(coded, Runner(), "the sample", positions=np.arange(6_000) * 3 + 1)
    blocks = blocks_of(table, ["customer_id"])
    assert [len(block.table) for block in blocks] == [500] * 12
    assert blocks[1].positions[:2].tolist() == [1501, 1504]
    sent = pickle.dumps(table.partitions()[1])
    assert b"C000500" in sent
    assert b"C000499" not in sent
    [block] = table.scan(pa.schema({"age": pa.int64()}))(pickle.loads(sent))
    assert block.table["age"].equals(people["age"][500:1000])
