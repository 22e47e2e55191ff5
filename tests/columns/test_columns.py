"""Roles and encoding, seen through a release that leaves the encoded values as they are."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ppdm_dask import InputError, inspect, release
from ppdm_dask.columns.names import is_id
from ppdm_dask.columns.strays import Bounds
from tests.support.tables import anyway, contents, grouped, read, save, z_scores

UNCHANGED = "shear:low=0,high=0"


@pytest.fixture
def encoded(tmp_path, out):
    def run(columns, **settings):
        rows = len(next(iter(columns.values())))
        source = save(tmp_path / "source", {**columns, "row": np.arange(rows)}, 3)
        report = release(source, out, anyway(UNCHANGED, keep="row", **settings))
        return read(out).set_index("row").sort_index(), {c.name: c for c in report.columns}

    return run


@pytest.mark.parametrize(
    "name", ["id", "ID", "customerID", "CustomerId", "user_id_2", "id_client", "userid", "ssn"]
)
def test_id_names(name):
    assert is_id(name)


@pytest.mark.parametrize("name", ["paid", "grid", "width", "idle_days", "VALID", "phone_calls"])
def test_other_names(name):
    assert not is_id(name)


def test_every_kind_of_number_is_z_scored(encoded):
    n = np.arange(90) % 7
    day = dt.date(2020, 1, 1)
    frame, _ = encoded(
        {
            "small": n.astype(np.uint8),
            "half": n.astype(np.float16),
            "money": [Decimal(int(v)) / 100 for v in n],
            "day": [day + dt.timedelta(int(v)) for v in n],
            "moment": pa.array(n * 10**9, pa.timestamp("ns", "Asia/Tokyo")),
            "flag": n > 2,
        }
    )
    expected = z_scores(np.column_stack([n] * 5 + [n > 2]))
    np.testing.assert_allclose(frame, expected, atol=1e-5)


def test_missing_values_are_filled_and_counted(encoded):
    frame, columns = encoded(
        {"x": [1.0, None, 3.0, np.nan] * 30, "c": ["a", None, "b", "a"] * 30}, standardize=False
    )
    assert frame["x"].tolist()[:4] == [1, 2, 3, 2]
    assert frame["c=(other)"].tolist()[:4] == [0, 1, 0, 0]
    assert (columns["x"].missing, columns["c"].missing) == (60, 30)


def test_a_category_weighs_as_much_as_a_number_and_rare_ones_are_never_named(encoded, out):
    values = (
        ["common"] * 300
        + ["fair"] * 20
        + ["rare-disease"] * 19
        + [f"v{i % 60}" for i in range(1500)]
    )
    frame, _ = encoded({"c": values})
    assert frame.var(ddof=0).sum() == pytest.approx(1, abs=1e-5)
    assert frame.shape[1] == 32
    assert not any(b"rare-disease" in data for data in contents(out).values())


def test_ordinal_codes_follow_code_points_and_columns_keep_their_order(encoded):
    columns = {"c": ["b", "B", "é", "a"] * 20, "x": np.arange(80.0)}
    frame, _ = encoded(columns, categories="ordinal", standardize=False)
    assert frame["c"].tolist()[:4] == [2, 0, 3, 1]
    assert list(frame) == ["c", "x"]


def test_identifiers_are_left_out_unless_given_a_role(tmp_path, out):
    n = np.arange(200)
    columns = {"orderId": n, "mail": [f"{i}@x" for i in n], "a": n * 0.5, "b": n % 9}
    source = save(tmp_path / "source", columns)
    roles = {c.name: c.role for c in inspect(source).columns}
    assert roles == {"orderId": "left out", "mail": "left out", "a": "private", "b": "private"}
    release(source, out, anyway(UNCHANGED, private="orderId,a"))
    assert list(read(out)) == ["orderId", "a"]


def test_other_types_are_refused_unless_dropped_or_kept(tmp_path, out):
    n = np.arange(100)
    kept = {
        "tags": [[int(i)] for i in n],
        "blob": [bytes([i]) for i in n],
        "clock": pa.array(n, pa.time64("us")),
        "price": pa.array([Decimal("1.50")] * 100, pa.decimal128(5, 2)),
        "kind": pa.DictionaryArray.from_arrays(pa.array(n % 2, pa.int32()), ["a", "b", "unused"]),
        "note": pa.array(["n"] * 100, pa.large_string()),
    }
    source = save(tmp_path / "source", {"x": n * 1.0, "y": n % 3, **kept})
    with pytest.raises(InputError, match=r"'tags' is list.*--drop.*--keep"):
        release(source, out, grouped(person="none"))
    release(source, out, anyway(keep=list(kept)))
    released, original = (
        pq.read_table(p).select(list(kept)).sort_by("blob") for p in (out, source)
    )
    assert released.schema.types == original.schema.types
    assert released.to_pylist() == original.to_pylist()
    assert not any(b"unused" in data for data in contents(out).values())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keep": "incme"}, "Did you mean 'income'"),
        ({"drop": "Age"}, "Did you mean 'age'"),
        ({"person": "nobody"}, "no column 'nobody'"),
        ({"keep": "age", "drop": "age"}, "one role"),
        ({"private": "age", "label": "age"}, "one role"),
        ({"pseudonym": "customer_id"}, "needs --key"),
        ({"drop": "age,income,balance,visits,region,segment"}, "No column is left"),
        ({"method": "noise:columns=incme"}, "Did you mean 'income'"),
        ({"label": "income"}, "different values"),
    ],
)
def test_bad_roles_change_nothing(lake, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        release(lake, tmp_path / "new" / "out", grouped(**settings))
    assert not any(tmp_path.iterdir())


def test_nested_kept_columns_carry_no_metadata_and_no_unused_entry(tmp_path, out):
    inner = pa.DictionaryArray.from_arrays(pa.array([0] * 50, pa.int32()), ["a", "SECRET"])
    field = pa.field("e", inner.type, metadata={"values": "SECRET"})
    nested = {
        "s": pa.StructArray.from_arrays([inner], fields=[field]),
        "l": pa.array(
            [["v"]] * 50, pa.list_(pa.field("item", pa.string_view(), metadata={"m": "SECRET"}))
        ),
    }
    release(
        save(tmp_path / "source", {"x": np.arange(50), **nested}),
        out,
        grouped(person="none", keep="s,l"),
    )
    [part] = out.glob("part-*")
    assert b"SECRET" not in pq.read_schema(part).serialize().to_pybytes() + part.read_bytes()
    assert pq.read_table(part, columns=["s", "l"]).to_pylist()[0] == {"s": {"e": "a"}, "l": ["v"]}


def test_numbers_stored_as_text_are_parsed(encoded):
    pay = np.arange(200) % 70
    frame, columns = encoded({"pay": pay.astype(str)})
    np.testing.assert_allclose(frame["pay"], z_scores(pay), atol=1e-6)
    assert columns["pay"].choice == "numbers as text"


def test_unnamed_indexes_are_left_out(tmp_path):
    source = save(
        tmp_path, dict.fromkeys(["__null_dask_index__", "__index_level_0__", "x"], (1, 2))
    )
    assert [column.role for column in inspect(source).columns] == [
        "left out",
        "left out",
        "private",
    ]


def test_a_kept_column_cannot_take_an_output_name(tmp_path, out):
    source = save(tmp_path / "source", {"a": np.arange(50.0), "c1": np.zeros(50)})
    with pytest.raises(InputError, match="two columns named 'c1'"):
        release(source, out, grouped(person="none", keep="c1"))


@pytest.mark.parametrize("kind", ["lognormal", "pareto", "mostly zero", "rare flag"])
def test_ordinary_tails_are_not_wild(kind):
    rng, size = np.random.default_rng(0), 1_000_000
    values = {
        "lognormal": rng.lognormal(10, 1.5, size),
        "pareto": rng.pareto(2, size),
        "mostly zero": rng.lognormal(8, 1, size) * (rng.random(size) < 0.02),
        "rare flag": (rng.random(size) < 0.001) * 1.0,
    }[kind]
    assert Bounds.around(values[:50_000]).clip(values)[1] == 0


def test_wild_values_are_clipped_whether_or_not_the_sample_has_them():
    tame = np.random.default_rng(0).normal(50_000, 9_000, 5_000)
    values = np.append(tame, [999_999_999, -999_999_999])
    for sample in (tame, values):
        clipped, count = Bounds.around(sample).clip(values)
        assert (count, clipped.max(), clipped.min()) == (2, tame.max(), tame.min())
