"""The proof, tried on whole releases.

A table with one more person is released under the first table's secrets, and is given its noisy
answers. It must ask the same questions, each statistic must have moved by no more than its
sensitivity, and DEST must be the same, byte for byte.
"""

import ast
import shutil
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import ppdm_dask
from ppdm_dask import Job, RiskTooHigh, RunError, release
from ppdm_dask.columns.strays import Bounds
from ppdm_dask.engine import Runner
from ppdm_dask.keys.hashing import position_hashes
from ppdm_dask.keys.secret import Secret
from ppdm_dask.mechanisms.synthesis.account import Account
from ppdm_dask.mechanisms.synthesis.drawing import PartWriter
from ppdm_dask.mechanisms.synthesis.synthetic import Synthetic
from ppdm_dask.people.person import Census, Person
from ppdm_dask.privacy.curator import _count_roughly
from ppdm_dask.privacy.wall import Wall
from ppdm_dask.sources.memory import InMemory
from tests.support.accountants import Recorder
from tests.support.judging import judging
from tests.support.noise import replayed
from tests.support.orders import orders
from tests.support.tables import contents

N = 1_200
EPSILON = 8  # So that few people are enough for every choice to be made.


class Run(NamedTuple):
    accounts: Recorder
    dest: dict


class Lake:
    """Tables, the first of which is SOURCE, with the release that their neighbours must repeat."""

    def __init__(self, folder, *tables, is_csv=False, is_later=False, is_refused=False, **settings):
        self.folder, self.tables, self.is_csv = Path(mkdtemp(dir=folder)), tables, is_csv
        self.settings, self.key = {"epsilon": EPSILON, "clusters": 2} | settings, None
        if is_later:
            self.run(tables, folder=self.folder, seed=1)
            self.key = self.folder / "owner"
        self.first = self.run(tables)
        assert ("_SUCCESS" in self.first.dest) != is_refused

    def run(self, tables, earlier=None, shift=0, folder=None, seed=0, is_judged=False):
        folder = folder or Path(mkdtemp(dir=self.folder))
        if self.key:
            shutil.copytree(self.key, folder / "owner")
        suffix, write = ("csv", pa.csv.write_csv) if self.is_csv else ("parquet", pq.write_table)
        files = [folder / f"table{number}.{suffix}" for number in range(len(tables))]
        for table, file in zip(tables, files, strict=True):
            write(table, file)
        job = Job(join=files[1:], key=folder / "owner" / "key.json", budget=100, **self.settings)
        accounts = []

        def accountant(account):
            accounts.append(Recorder(account.budget.epsilon, len(account.earlier) + 1, earlier))
            return accounts[0]

        def lots(positions, secret):  # Everyone else keeps theirs, as the proof couples them.
            return position_hashes(positions - shift, secret)

        with (
            replayed(seed),
            judging("full" if is_judged else "none"),  # The judged show that it shapes nothing.
            pytest.MonkeyPatch.context() as patch,
            suppress(RiskTooHigh),
        ):
            patch.setattr("ppdm_dask.people.person.position_hashes", lots)
            patch.setattr("ppdm_dask.people.sample.position_hashes", lots)
            patch.setattr(Account, "accountant", accountant)
            if is_judged:
                job = job.updated(report=folder / "report.json")
            release(files[0], folder / "out", job)
        return Run(*accounts, contents(folder / "out"))

    def check(self, *person, is_judged=False):
        """How far each statistic moved, as a part of its sensitivity, for these rows of each table.

        A person who is in SOURCE alone goes first in it, and so first in every dictionary.
        """
        tables = list(self.tables)
        for number, rows in enumerate(person):
            both = [tables[number], rows] if len(person) > 1 else [rows, tables[number]]
            tables[number] = pa.concat_tables(both)
        shift = len(person[0]) * (len(tables) == 1)
        assert shift or len(person) > 1
        self.second = self.run(tables, self.first.accounts, shift, is_judged=is_judged)
        moved = self.second.accounts.check_finished()
        assert self.second.dest == self.first.dest, "other bytes"
        return moved

    def someone(self, count=1, table=0, **values):
        """Rows like the table's first, of a new person, but for these values."""
        rows = self.tables[table].take([0] * count)
        for name, value in ({"customer_id": 10**6} | values).items():
            if name in rows.column_names:
                cycle = value if isinstance(value, tuple) else (value,)
                if not isinstance(value, pa.Array):
                    value = pa.array([cycle[i % len(cycle)] for i in range(count)], rows[name].type)
                rows = rows.set_column(rows.column_names.index(name), name, value)
        return rows


def spread(rng, values, counts):
    """These values, as often as that, and the last of them for everyone else."""
    return pa.array(values).take(
        rng.permutation(np.repeat(np.arange(len(values)), [*counts, N - sum(counts)]))
    )


def customers(*columns):
    rng = np.random.default_rng(0)
    days = np.datetime64("2020-01-01") + rng.integers(900, size=N).astype("m8[D]")
    table = pa.table(
        {
            "customer_id": np.arange(N),
            "age": rng.integers(18, 80, N),
            "income": np.where(np.arange(N) % 3, rng.lognormal(10, 1.5, N), 1_234.5),
            "trace": rng.normal(0, 1e-250, N),
            "serial": 10**16 + rng.permutation(N),
            "is_active": rng.random(N) < 0.3,
            "plan": spread(rng, ["gold", "plus", "lite", "basic"], [19, 200, 350]),
            "fee": [f"{fee:.2f}" for fee in rng.uniform(1, 90, N)],
            "joined": [day.strftime("%m/%d/%Y") for day in days.tolist()],
            "paid_on": [int(day.strftime("%Y%m%d")) for day in days.tolist()],
            "ends": np.where(np.arange(N) % 4, days.astype(str), "9999-12-31"),
            "region": spread(rng, ["isle", "north", "south"], [19, 450]),
            "rate": spread(rng, [0.0, 0.5], [500]),
            "pair": spread(rng, [[np.nan, 1.0], [2.0, 3.0]], [300]),
            "segment": np.arange(N) % 200,
        }
    )
    return table.select(["customer_id", *columns]) if columns else table


ODD_NAN = np.array(0x7FF8_0000_DEAD_0000).view(np.float64).item()
KEEP = {"keep": "region,rate,pair", "drop": "segment"}
WORST = {
    "an outlier": {"age": 2**62, "income": 1e100, "trace": -1e100, "fee": "9" * 400},
    "a lone category": {"plan": "astronaut", "region": "moon", "rate": 0.125, "pair": [7.0]},
    "other spellings": {
        "fee": "007",
        "paid_on": 1_700_000_000,
        "joined": "13/01/2020",
        "ends": "2020-01-01 0:00:00.123456789",
    },
    "other bits": {"rate": -0.0, "pair": [ODD_NAN, 1.0], "fee": "1,5", "plan": " basic"},
    "far dates": {"joined": "12/31/9999", "ends": "9000-01-01", "age": -999, "income": np.inf},
    "nothing known": dict.fromkeys(customers().column_names[1:]),
    "a thousand rows": {"count": 1_000, "age": (1, 500), "plan": ("gold", "x", "lite")},
    "no id": {"customer_id": None},
}
CASES = {}  # Each makes lakes and checks neighbours. Together they must ask every question.


def case(function):
    CASES[function.__name__] = function
    return function


def anyone(rng):
    """Each value from one of the worst people."""
    mixed = [WORST[name] for name in rng.permutation(list(WORST)) if "count" not in WORST[name]]
    return {k: v for each in mixed for k, v in each.items() if k != "customer_id"}


@case
def a_table_of_people(make, patch):
    lake = make(customers(), pseudonym="customer_id", **KEEP)
    for name, values in WORST.items():
        yield (moved := lake.check(lake.someone(**values), is_judged=name == "an outlier"))
        assert moved["people"] == 1


def with_options(make, **settings):
    columns = customers("age", "income", "plan", "fee", "region", "rate", "pair", "segment")
    lake = make(columns, **KEEP, **settings)
    for values in (WORST["an outlier"] | WORST["other bits"], anyone(np.random.default_rng(0))):
        yield (moved := lake.check(lake.someone(**values)))
        assert moved["people"] == 1


@case
def rows_encoded_in_their_own_units(make, patch):
    yield from with_options(make, person="none", standardize=False, categories="ordinal")


@case
def later_steps_and_a_filter(make, patch):
    yield from with_options(make, method="synthesize+svd+noise", where="customer_id>5")


@case
def a_later_batch(make, patch):
    yield from with_options(make, is_later=True)


@case
def a_later_batch_that_is_encoded(make, patch):
    lake = make(customers("age", "plan"), is_later=True, method="synthesize+encode", rows=777)
    yield lake.check(lake.someone(age=10**9, plan="astronaut"))


@case
def the_20th_holder_of_a_value(make, patch):
    lake = make(customers("plan", "region"), keep="region", rows=50)
    yield lake.check(lake.someone(plan="basic", region="south"))
    yield lake.check(lake.someone(plan="gold", region="south"))
    assert lake.second.accounts.new_cells


@case
def text_with_no_types(make, patch):
    table = customers("age", "is_active").append_column("spare", pa.nulls(N, pa.string()))
    days = pd.date_range("2015-01-01", periods=N).strftime("%d-%b-%y")
    table = table.append_column("renewed", [days.to_numpy(str)])
    table = table.append_column("load", [[f"{number % 90} kg" for number in range(N)]])
    lake = make(table.cast(pa.schema((n, pa.string()) for n in table.column_names)), is_csv=True)
    odd = {"age": "4.5", "is_active": "unknown", "spare": "x", "load": "3 lb"}
    yield lake.check(lake.someone(customer_id="x", renewed="1-Jan-60", **odd), is_judged=True)
    yield lake.check(lake.someone(customer_id="x", renewed="1-Apr\u0131l-20", age="inf"))
    yield lake.check(lake.someone(customer_id="x", renewed="1-\u017fep-20", age="1,250"))


@case
def values_that_python_cannot_hold(make, patch):
    months = pa.array(pd.Series(pd.period_range("1990-01", periods=N, freq="M")))
    table = customers("age").append_column("month", months)
    table = table.append_column("tags", [[["a"]] * N])
    table = table.append_column("days", [[[date(2020, 1, 1)]] * N])
    lake = make(table, keep="tags,days")
    far = pa.ExtensionArray.from_storage(months.type, pa.array([2**62]))
    tags = pa.array([[b"\xff"]]).view(table["tags"].type)
    days = pa.array([[2**31 - 1]], pa.list_(pa.int32())).view(table["days"].type)
    yield lake.check(lake.someone(month=far, tags=tags, days=days))


@case
def ids_that_are_checked(make, patch):
    ids, emails = np.arange(N).astype(str), [f"u{number}@example.org" for number in range(N)]
    emails[8] = emails[7]
    lake = make(pa.table({"customer_id": ids, "email": emails, "age": np.arange(N) % 50}))
    odd = {"customer_id": ["4.11308E+15"] * 2, "email": ["U7@example.org", None], "age": [1, 1]}
    yield lake.check(pa.table(odd))
    yield lake.check(pa.table(odd | {"email": ["a@example.org", "b@example.org"]}))


@case
def a_missing_value_does_not_round_the_others(make, patch):
    serials = 10**16 + np.random.default_rng(0).permutation(6_000)
    lake = make(pa.table({"serial": serials, "age": serials % 50}), person="none")
    yield lake.check(lake.someone(serial=None))
    yield lake.check(lake.someone(serial=10**16 + 2_000))


@case
def numbers_of_one_kind(make, patch):
    """Someone can then be counted in every histogram of a question."""
    rng = np.random.default_rng(0)
    amounts = {name: 1e6 + rng.normal(size=N) for name in "ab"}
    lake = make(pa.table(amounts), person="none")
    yield lake.check(lake.someone())
    yield lake.check(lake.someone(a=1e6 + 50, b=-1e9))
    yield lake.check(lake.someone(a=1e6 + 0.1, b=1e6 - 0.1))


@case
def a_wide_table(make, patch):
    numbers = np.random.default_rng(0).normal(size=(33, N))
    lake = make(pa.table({f"x{at}": own for at, own in enumerate(numbers)}), person="none")
    yield lake.check(lake.someone(**{f"x{at}": 1e9 for at in range(33)}))


@case
def columns_that_go_together(make, patch):
    first, other = np.random.default_rng(0).integers(8, size=(2, 4 * N))
    letters = np.array(list("abcdefgh"))
    table = pa.table({"a": letters[first], "b": letters[(first + other % 2) % 8]})
    lake = make(table, person="none", method="synthesize:groups=1")
    yield lake.check(lake.someone())


@case
def a_missing_kept_value_does_not_change_the_files(make, patch):
    patch.setattr("ppdm_dask.synthesis.tables.chunk_rows", lambda _: 100)
    patch.setattr("ppdm_dask.sources.blocks.BLOCK_BYTES", 4 * 2 * 400)
    kept = dict.fromkeys("abc", np.ones(N, np.int8)) | {"d": [[{"x": 1}]] * N}
    lake = make(pa.table({"age": np.arange(N) % 50, **kept}), keep="a,b,c,d", person="none")
    assert len(lake.first.dest) > 4
    sizes, parts = [], PartWriter.parts  # A file's rows follow from the bytes that these take.
    patch.setattr(PartWriter, "parts", lambda w: sizes.append(w.fit.first(999).nbytes) or parts(w))
    yield lake.check(lake.someone())
    yield lake.check(lake.someone(a=None, d=[None, {"x": None}]))
    assert sizes[0] == sizes[1]


@case
def a_kept_value_is_not_one_persons_own_bits(make, patch):
    clock = pa.array([[{"at": 1_000}]] * N, pa.list_(pa.struct({"at": pa.time64("ns")})))
    table = customers().select(["age", "pair"]).append_column("clock", clock)
    lake = make(table, keep="pair,clock", person="none")
    yield lake.check(lake.someone(pair=[ODD_NAN, 1.0], clock=[{"at": 1_123}]))


@case
def a_refusal(make, patch):
    lake = make(customers("age")[:19], is_refused=True)
    assert not lake.first.dest
    assert lake.check(lake.someone())["people"] == 1
    lake = make(events(), as_of="2020-01-01", is_refused=True)
    yield lake.check(lake.someone(ts=0))  # The only person who is left.


@case
def a_sample(make, patch):
    patch.setattr("ppdm_dask.privacy.curator.MOST_CELLS", 2_400)
    patch.setattr("ppdm_dask.privacy.curator.FEWEST_PEOPLE", 400)
    patch.setattr("ppdm_dask.planning.planner.PLANNING_PEOPLE", 500)
    lake = make(customers(), private="income,plan", keep="region")
    assert 500 < lake.first.accounts.exact[1] < 0.8 * N
    rng, counted = np.random.default_rng(1), set()
    for number in range(20):
        yield (moved := lake.check(lake.someone(customer_id=N + number, **anyone(rng))))
        counted.add(moved["people"])
        if counted == {0, 1}:
            return
    pytest.fail("The sample took everyone, or nobody.")


def events():
    table = pa.Table.from_pandas(orders(4 * N, N), preserve_index=False).replace_schema_metadata()
    homes = np.array(["north", "north", "south"])[table["customer_id"].to_numpy() % 3]
    table = table.append_column("ticket", pa.array(2**60 + 1 + 2**50 * np.arange(4 * N)))
    departments = np.random.default_rng(0).choice(["a", "b", "c"], 4 * N, p=[0.6, 0.3, 0.1])
    return table.set_column(5, "department", [departments]).append_column("home", [homes])


FAR_FUTURE = 253_402_300_799 * 10**6
BUSY = {"count": 1_000, "amount": (1e100, 0.0), "department": ("a", "yachts"), "home": ("x", "y")}
BUSY |= {"quantity": (1, 2), "ticket": (1, 2), "ts": (1_780 * 10**12, 1_790 * 10**12)}
BUYERS = [BUSY, {"ts": FAR_FUTURE}, {"count": 2, "ts": (None, -(2**62)), "ticket": None}]


def with_events(make, patch, **settings):
    patch.setattr("ppdm_dask.sources.blocks.BLOCK_ROWS", 3_000)
    lake = make(events(), **settings)
    for values in [*BUYERS, {"customer_id": None, "amount": 1e9}]:
        yield (moved := lake.check(lake.someone(**values)))
        assert "columns that vary" in moved


@case
def events_summarised_by_default(make, patch):
    yield from with_events(make, patch, keep="home")


@case
def events_summarised_as_asked(make, patch):
    summaries = ["amount=sum/max", "ticket=last", "ts=mean/recency"]
    yield from with_events(make, patch, as_of="2026-10-01", summarise=summaries, drop="department")


@case
def events_summarised_by_a_category(make, patch):
    summaries = ["amount=sum:by=department", "quantity=mean:by=home", "ts=recency:by=home/tenure"]
    yield from with_events(make, patch, summarise=summaries, drop="rows,ticket")


@case
def the_exact_end_stays_in_the_ledger(make, patch):
    lake = make(events().select(["customer_id", "ts"]), pseudonym="customer_id", is_later=True)
    yield (moved := lake.check(lake.someone(ts=1_800 * 10**12)))  # Two weeks after all others.
    assert "last day" in moved


@case
def a_window_on_a_joined_table(make, patch):
    table = events().select(["customer_id", "ts", "amount"])
    lake = make(table, table[::2], where="ts<2026-10-01")
    yield (moved := lake.check(lake.someone(), lake.someone(2, table=1, ts=(0, FAR_FUTURE))))
    assert "last day" not in moved


@case
def sums_are_not_rounded_by_where_the_blocks_end(make, patch):
    """In floating point, (0.1 + 0.2) - 0.3 is twice 0.1 + (0.2 - 0.3)."""
    patch.setattr("ppdm_dask.sources.blocks.BLOCK_ROWS", 2 * N)
    ids = np.tile(np.arange(N), 3)
    lake = make(pa.table({"customer_id": ids, "net": np.repeat([0.1, 0.2, -0.3], N), "x": ids % 9}))
    yield lake.check(lake.someone(1_000))


@case
def a_joined_table(make, patch):
    lake = make(customers("age"), events().drop_columns(["ticket", "quantity"]), keep="home")
    for values in (BUSY, {"ts": FAR_FUTURE}):
        yield (moved := lake.check(lake.someone(), lake.someone(table=1, **values)))
        assert moved["people"] == 1
    assert not any(lake.check(lake.tables[0][:0], lake.someone(table=1, **BUSY)).values())


@case
def the_only_person_whom_a_joined_table_has(make, patch):
    strangers = customers().set_column(0, "customer_id", [N + np.arange(N)])
    strangers = strangers.select(["customer_id", "income", "is_active", "plan", "joined"])[:5]
    for settings in ({}, {"summarise": ["age=auto", "income=sum/last"]}):
        lake = make(customers("age"), strangers, **settings)
        yield (moved := lake.check(lake.someone(), lake.someone(2, table=1, income=(1.0, 2.0))))
        assert moved["people"] == 1


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    return partial(Lake, tmp_path_factory.mktemp("neighbours"))


@pytest.fixture(scope="module")
def moves_in(make):
    @cache
    def moves_in(name):
        with pytest.MonkeyPatch.context() as patch:
            return list(CASES[name](make, patch))

    return moves_in


@pytest.mark.parametrize("name", CASES)
def test_one_more_person_changes_no_byte(moves_in, name):
    assert moves_in(name)


def questions_in_the_source():
    """The names given to the accountant, or to any function that passes a `name` on to it."""
    root = Path(ppdm_dask.__file__).parent
    folders = ["privacy", "planning", "synthesis", "mechanisms/synthesis"]
    trees = [ast.parse(f.read_text()) for own in folders for f in (root / own).glob("*.py")]
    functions = [n for tree in trees for n in ast.walk(tree) if isinstance(n, ast.FunctionDef)]
    asking, names = ["gaussian"], set()
    calls = [(f, call) for f in functions for call in ast.walk(f) if isinstance(call, ast.Call)]
    for asker in asking:
        for function, call in calls:
            if getattr(call.func, "attr", getattr(call.func, "id", None)) != asker:
                continue
            for argument in call.args[:2]:
                if isinstance(getattr(argument, "value", None), str):
                    names.add(argument.value)
                is_passed_on = getattr(argument, "id", None) == "name"
                if is_passed_on and "name" in [each.arg for each in function.args.args]:
                    asking += {function.name}.difference(asking)
    return names


def test_every_question_is_tried_near_its_sensitivity(moves_in):
    farthest = pd.DataFrame([moved for name in CASES for moved in moves_in(name)]).max()
    assert set(farthest.index) == questions_in_the_source()
    assert farthest[farthest < 0.9].to_dict() == {}


def counted_roughly(ids):
    table, accounts = InMemory(pa.table({"id": ids}), Runner(), "ids"), Recorder()
    _count_roughly(Census.take(table, Person(("id",), Secret.from_seed(0))), accounts)
    return accounts.exact[0] / accounts.entries[0].sensitivity


def test_one_more_id_may_push_another_out_of_the_census():
    counts = [counted_roughly(np.arange(people)) for people in range(20_000, 20_010)]
    assert np.linalg.norm(np.diff(counts, axis=0), axis=1).max() == pytest.approx(1)


def test_rows_with_no_id_are_counted_wherever_they_lie():
    """A key's batches share its hashes, so those of positions could not be coupled."""
    ids = pa.array([None, 7] * 500)
    first, second = counted_roughly(ids), counted_roughly(pa.concat_arrays([ids[1:2], ids]))
    assert first.tolist() == second.tolist()
    assert first.sum() * 2**0.5 == pytest.approx(501)


def test_one_wild_value_makes_no_other_wild():
    for low, high in np.sort(np.random.default_rng(0).uniform(0, 9, (200, 2)).round(1)):
        bounds = Bounds(median=low / 2 + high / 2, reach=high / 2 - low / 2, low=low, high=high)
        counts = [bounds.clip(np.array([low, high, *more]))[1] for more in ([], [1e9])]
        assert counts[1] == counts[0] + 1


def test_one_class_too_many_does_not_stop_a_release(make):
    lake = make(customers("plan", "segment"), label="segment")
    with pytest.raises(RunError, match=r"was published.*200 different values"):
        lake.check(lake.someone(segment=200), is_judged=True)
    first, second = map(contents, lake.folder.glob("*/out"))
    assert first == second


def test_the_check_catches_an_exact_figure_that_steers_a_share(make, monkeypatch):
    real = Wall.counted
    monkeypatch.setattr(Wall, "counted", lambda wall, _: real(wall, 10 / len(wall._rows)))
    lake = make(customers("is_active"))
    with pytest.raises(AssertionError, match="other questions"):
        lake.check(lake.someone())


def test_the_check_catches_a_wrong_sensitivity(make, monkeypatch):
    real = Wall._answer
    monkeypatch.setattr(Wall, "_answer", lambda s, name, exact, _, p: real(s, name, exact, 1, p))
    lake = make(customers("plan"))
    with pytest.raises(AssertionError, match="variety of text moved too far"):
        lake.check(lake.someone(plan="basic"))


def test_the_check_catches_an_exact_figure_in_dest(make, monkeypatch):
    real = Synthetic.write

    def write(fitted, folder):
        fitted.fit = replace(fitted.fit, rows=fitted.run.data.census.rows)
        return real(fitted, folder)

    monkeypatch.setattr(Synthetic, "write", write)
    lake = make(customers("is_active"))
    with pytest.raises(AssertionError, match="other bytes"):
        lake.check(lake.someone())
