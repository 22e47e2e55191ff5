"""Lakes of orders, released with one row for each customer."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from ppdm_dask import InputError, Job, RiskTooHigh, inspect, link, release
from ppdm_dask import read as read_encoded
from tests.support.cases import CASES
from tests.support.orders import orders, segment_of
from tests.support.tables import anyway, contents, read, round_trip, save, smallest_crowd

pytestmark = pytest.mark.judging("brief")

ORDERS = orders()
PEOPLE = ORDERS["customer_id"].nunique()


def agreement(linked):
    return adjusted_rand_score(segment_of(linked["customer_id"]), linked["cluster"])


@pytest.mark.parametrize("held", [2**27, 0])
def test_orders_come_back_in_their_segments(tmp_path, monkeypatch, held):
    monkeypatch.setattr("ppdm_dask.people.sample.HELD_BYTES", held)
    monkeypatch.setattr("ppdm_dask.sources.blocks.BLOCK_ROWS", 30_000)
    report, linkage, linked = round_trip(save(tmp_path / "orders", ORDERS, 3), tmp_path, 4)
    made = ["rows", "ts_recency", "ts_tenure", "amount_mean", "quantity_mean", "department"]
    assert [column.name for column in report.columns if column.role == "private"] == made
    assert report.rows == pytest.approx(PEOPLE, rel=0.05)
    assert len(linked) == linked["customer_id"].nunique() == PEOPLE
    assert agreement(linked) >= 0.95
    by_cluster = ORDERS.merge(linked).groupby(["cluster", "customer_id"])["amount"].mean()
    for portrait in linkage.clusters:
        assert portrait.means["amount_mean"] == pytest.approx(by_cluster[portrait.cluster].mean())
        assert 0.35 < next(iter(portrait.commonest["department"].values())) < 0.5


@pytest.mark.judging("none")
def test_the_same_summaries_and_labels_on_a_cluster(cluster, tmp_path, small_blocks, monkeypatch):
    monkeypatch.setattr("ppdm_dask.engine.buckets.BUCKET_BYTES", 100_000)
    source, key = save(tmp_path / "orders", orders(9_000, 2_000), 3), tmp_path / "key.json"
    job = anyway("shear:low=0,high=0", summarise="auto", key=tmp_path / "plain.json")
    release(source, tmp_path / "local", job)
    release(source, tmp_path / "remote", job.updated(scheduler=cluster.address))
    assert contents(tmp_path / "remote") == contents(tmp_path / "local")
    _, _, local = round_trip(source, tmp_path, 4, scheduler=cluster.address)
    link(source, tmp_path / "labels", tmp_path / "again", key, scheduler=cluster.address)
    assert read(tmp_path / "again").equals(local)


def test_what_is_the_same_on_all_of_a_persons_rows_stays_what_it_is():
    who = ORDERS["customer_id"]
    sex = pd.Series(np.where(who % 2, "f", "m")).mask(ORDERS.index % 3 == 0)
    frame = ORDERS.assign(
        age=20 + who % 50, sex=sex, born=ORDERS["ts"][who].to_numpy(), shipped=ORDERS["ts"]
    )
    columns = {column.name: column for column in inspect(frame).columns}
    assert [columns[name].kind for name in ("age", "sex", "born")] == ["number", "category", "date"]
    assert {columns[name].role for name in ("age", "sex", "born")} == {"private"}
    assert (columns["ts"].role, columns["shipped"].role) == ("summarised", "left out")
    assert columns["sex"].missing < 0.03 * PEOPLE


def test_stray_duplicates_and_heavy_people_make_no_table_of_events(tmp_path):
    frame = CASES["few_heavy_people"].assign(spend=lambda f: f["spend"] + np.arange(len(f)) % 5)
    report, _, linked = round_trip(frame, tmp_path)
    assert not report.people.summarised
    assert len(linked) == 3_000


def test_a_placeholder_is_one_person_and_rows_with_no_id_are_counted(tmp_path):
    lots = np.arange(len(ORDERS)) % 10
    ids = ORDERS["customer_id"].astype(str).mask(lots < 3, "guest").mask(lots == 9)
    report, _, linked = round_trip(ORDERS.assign(customer_id=ids), tmp_path, 4)
    assert report.people.rows_without_id == 12_000
    assert report.people.placeholder_rows == pytest.approx(36_000, rel=0.1)
    assert len(linked) == ids.nunique()
    assert agreement(linked[linked["customer_id"] != "guest"].astype(int)) > 0.9


@pytest.mark.parametrize("method", ["synthesize", "microaggregate"])
def test_joined_tables(tmp_path, method):
    ids = np.arange(500, 7_000)
    customers = pd.DataFrame(
        {
            "customer_id": ids.astype(str),
            "amount": ids % 4 * 1.0,
            "region": np.where(ids % 2, "n", "s"),
        }
    )
    refunds = ORDERS[::4][["customer_id", "ts", "amount"]]
    joins = [save(tmp_path / "customers", customers), save(tmp_path / "refunds", refunds)]
    report, linkage, linked = round_trip(
        ORDERS, tmp_path, 4, method=method, join=joins, keep="region"
    )
    names = set(read(tmp_path / "release"))
    assert {
        "amount_mean",
        "customers_amount",
        "refunds_rows",
        "refunds_amount_mean",
        "region",
    } <= names
    unmatched = [
        len(set(ORDERS["customer_id"]) - set(other)) for other in (ids, refunds["customer_id"])
    ]
    assert list(report.people.unmatched.values()) == list(linkage.unmatched.values()) == unmatched
    assert len(linked) == PEOPLE
    with pytest.raises(InputError, match="2 joined"):
        link(ORDERS, tmp_path / "labels", tmp_path / "again", tmp_path / "key.json")


@pytest.mark.judging("none")
def test_a_window_and_its_own_day(tmp_path):
    job = Job(key=tmp_path / "key.json", clusters=2)
    first = release(ORDERS, tmp_path / "june", job.updated(as_of="2026-06-30"))
    later = release(ORDERS, tmp_path / "december", job.updated(where="ts>=2026-07-01"))
    assert first.people.as_of == "2026-06-30"
    assert "2026-12-24" < later.people.as_of < "2027-01-08"
    assert max(column.drift or 0 for column in later.columns) < 0.5


@pytest.mark.judging("none")
def test_a_person_of_several_columns_links_by_them(tmp_path):
    frame = ORDERS.assign(home=ORDERS["customer_id"] // 2, place=ORDERS["customer_id"] % 2)
    _, _, linked = round_trip(
        frame.drop(columns="customer_id"), tmp_path, 4, "home", person="home,place"
    )
    assert agreement(linked.assign(customer_id=2 * linked["home"] + linked["place"])) >= 0.95


def test_other_methods_summarise_only_when_asked(out):
    with pytest.raises(RiskTooHigh, match="--summarise auto"):
        release(ORDERS, out, Job(method="microaggregate", sample=1_000, clusters=2))
    report = release(
        ORDERS, out, Job(method="microaggregate", summarise="amount=sum/max", clusters=2)
    )
    assert (report.rows, smallest_crowd(out) >= 20) == (PEOPLE, True)
    assert {"amount_sum", "amount_max", "quantity_mean"} <= set(read(out))


def test_read_gives_the_summaries_lazily():
    frame = read_encoded(ORDERS, Job(where="quantity>=2"))
    assert frame.index.name == "customer_id"
    assert len(frame) == ORDERS.query("quantity >= 2")["customer_id"].nunique()
    assert frame["amount_mean"].std().compute() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"summarise": "amount=median"}, "no summary 'median'"),
        ({"summarise": "amuont=sum"}, "Did you mean 'amount'"),
        ({"summarise": "department=mean"}, "category, which has no mean"),
        ({"summarise": "amount=sum", "drop": "amount"}, "not a private column"),
        ({"summarise": "amount=sum:by=departmnet"}, "Did you mean 'department'"),
        ({"summarise": "amount=sum:per=department"}, "like sum:by=department"),
        ({"summarise": "department=shares:by=quantity"}, "can't take the shares"),
        ({"summarise": "amount=sum:by=department", "drop": "department"}, "not a private column"),
        ({"summarise": "amount=sum:by=order_id"}, "no value is common enough"),
        ({"drop": "ts_tenur"}, "Did you mean 'ts_tenure'"),
        ({"drop": "ts_tenure", "method": "microaggregate"}, "no column 'ts_tenure'"),
        ({"summarise": "auto", "person": "none"}, "--person"),
        ({"as_of": "2026-06-30", "drop": "ts"}, "time column"),
        ({"as_of": "30/06/2026"}, "2026-01-31"),
        ({"join": pd.DataFrame({"a": [1]})}, "lacks the column 'customer_id'"),
    ],
)
def test_bad_settings(out, settings, message):
    with pytest.raises(InputError, match=message):
        release(ORDERS, out, Job(**settings))


def test_twelve_months_of_real_orders_publish_under_one_key(data, tmp_path):
    source, costs = data / "cdnow/orders.parquet", []
    for day in pd.date_range("1997-01-01", periods=12, freq="ME"):
        job = Job(key=tmp_path / "key.json", as_of=day.date(), clusters=5)
        costs.append(release(source, tmp_path / f"{day:%m}", job).clustering.excess_cost)
    assert max(costs) < 0.1


@pytest.mark.judging("none")
def test_real_orders_give_five_usable_segments(data, tmp_path):
    _, linkage, _ = round_trip(data / "cdnow/orders.parquet", tmp_path, 5)
    sizes = np.array([portrait.size for portrait in linkage.clusters]) / 23_570
    assert (len(sizes), sizes.min() > 0.04, sizes.max() < 0.5) == (5, True, True)


def test_rows_with_no_id_do_not_shrink_the_sample_of_real_summaries(out, monkeypatch):
    monkeypatch.setattr("ppdm_dask.privacy.curator.MOST_WITH_EVENTS", 500)
    events = orders(40_000, 20_000).astype({"customer_id": "Int64"})
    events.loc[events.index[4_000:], "customer_id"] = None
    report = release(events, out, anyway("shear", summarise="auto", sample=500, clusters=2))
    assert report.rows > 3_000
    assert report.clustering.rows == 500
