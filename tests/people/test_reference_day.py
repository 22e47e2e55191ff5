"""One day that recency counts back from, for a release and for `link`."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from ppdm_dask import InputError, Job, link, release
from ppdm_dask.cli import app
from ppdm_dask.planning.day import find_last_day
from ppdm_dask.privacy.curator import LAST_EVENT
from ppdm_dask.privacy.wall import Wall
from ppdm_dask.report.verdict import verdict
from tests.support.accountants import fresh
from tests.support.orders import orders
from tests.support.tables import read, round_trip

pytestmark = pytest.mark.judging("brief")

ORDERS = orders(16_000, 4_000)[["customer_id", "ts", "amount"]]
ORDERS = ORDERS.assign(ts=ORDERS["ts"].dt.floor("D"))
LAST = ORDERS.groupby("customer_id")["ts"].transform("max")


class Trip:
    """A release, whose analyst labels those who have stayed away for 60 days."""

    def __init__(self, source, folder, **settings):
        self.folder, self.key = folder, folder / "key.json"
        job = Job(pseudonym="customer_id", key=self.key, clusters=2, **settings)
        self.report = release(source, folder / "release", job)
        self.rows, self.day = read(folder / "release"), pd.Timestamp(self.report.people.as_of)

    def link(self, source, by="ts_recency", over=60, **options):
        labels = self.rows[["customer_id"]].assign(cluster=self.rows[by] > over)
        linkage = link(source, labels, self.folder / "linked", self.key, overwrite=True, **options)
        self.found = read(self.folder / "linked").set_index("customer_id")["cluster"].sort_index()
        return linkage

    def days_moved(self, source, **options):
        return (pd.Timestamp(self.link(source, **options).as_of) - self.day).days


@pytest.fixture(scope="module")
def trip(tmp_path_factory):
    return Trip(ORDERS, tmp_path_factory.mktemp("trip"))


def test_the_release_its_verdict_and_link_state_the_same_day(trip, tmp_path, out):
    day = trip.report.people.as_of
    assert "2026-12-15" < day < "2027-01-15"
    assert json.loads((trip.folder / "release/_ppdm.json").read_text())["as_of"] == day
    assert day in verdict(trip.report).headline
    ORDERS.to_parquet(tmp_path / "orders.parquet")
    trip.rows[["customer_id"]].assign(k=trip.rows["rows"] > 3).to_parquet(tmp_path / "k.parquet")
    arguments = [
        "link",
        tmp_path / "orders.parquet",
        tmp_path / "k.parquet",
        out,
        "--key",
        trip.key,
    ]
    assert day in CliRunner().invoke(app, list(map(str, arguments))).output


def test_link_moves_the_day_on_with_the_data_and_never_back(trip):
    assert trip.days_moved(ORDERS) == 0
    everyone = trip.found
    assert trip.days_moved(ORDERS.assign(ts=ORDERS["ts"] + pd.Timedelta(days=31))) == 31
    assert trip.found.equals(everyone)
    assert trip.days_moved(ORDERS[LAST < "2026-11-20"]) == 0
    assert trip.found.equals(everyone[trip.found.index])
    mistyped = ORDERS["ts"].mask(ORDERS.index < 3, pd.Timestamp("2062-01-01"))
    assert trip.days_moved(ORDERS.assign(ts=mistyped)) == 0
    assert trip.link(ORDERS, as_of="2026-10-05").as_of == "2026-10-05"
    assert trip.link(ORDERS, where="ts<2026-11-01").as_of == "2026-10-31"


@pytest.mark.parametrize("late", [-30, 200])
@pytest.mark.judging("none")
def test_noise_in_the_day_changes_nobodys_segment(tmp_path, monkeypatch, late):
    """A sample is released here, so the exact end takes a pass of its own."""
    end = (date(2026, 12, 31) - date(1970, 1, 1)).days
    monkeypatch.setattr("ppdm_dask.planning.day._quantiles", _ending_on(end + late))
    monkeypatch.setattr("ppdm_dask.privacy.curator._count_roughly", lambda *_: 110_000)
    trip = Trip(ORDERS, tmp_path, epsilon=8)
    assert (trip.day - ORDERS["ts"].max()).days == late
    assert trip.days_moved(ORDERS, over=90 + late) == 0
    is_lapsed = ORDERS.groupby("customer_id")["ts"].max() < "2026-10-03"
    assert (trip.found == is_lapsed).mean() > 0.99


def _ending_on(day):
    return lambda ends, scores, ranks: np.full(np.shape(ranks), day)


def test_the_day_of_a_small_batch_is_never_far_off(data):
    purchases = pd.read_parquet(data / "cdnow/orders.parquet").query("customer_id % 10 == 0")
    last = pd.to_datetime(purchases["date"]).groupby(purchases["customer_id"]).max()
    rows, end = pa.table({LAST_EVENT: last}), (last.max() - pd.Timestamp(0)).days
    accountants = [fresh(0.3, batch=2) for _ in range(30)]
    days = np.array([find_last_day(Wall(rows, each, len(rows))) for each in accountants])
    assert np.quantile(np.abs(days - end), 0.9) < 90
    assert (days - end).min() > -45


@pytest.mark.parametrize(
    ("where", "day"),
    [
        ("ts<2026-07-01", "2026-06-30"),
        ("ts<2026-07-01T08:00", "2026-07-01"),
        (["ts>2026-02-28", "ts<=2026-06-30", "amount<1e9"], "2026-06-30"),
    ],
)
@pytest.mark.judging("none")
def test_a_window_sets_the_day_and_applies_to_joined_events(tmp_path, where, day):
    visits = ORDERS[::2].rename(columns={"ts": "time", "amount": "minutes"})
    _, linkage, linked = round_trip(ORDERS, tmp_path, 1, where=where, join=[visits], epsilon=8)
    manifest = json.loads((tmp_path / "release/_ppdm.json").read_text())
    assert manifest["as_of"] == linkage.as_of == day
    inside = visits[visits["time"].between("2026-03-01" if len(where) == 3 else "2026", day)]
    own = inside.merge(linked).groupby("customer_id")["time"]
    means, rows = linkage.clusters[0].means, read(tmp_path / "release")
    assert means["joined_rows"] == pytest.approx(own.size().sum() / len(linked))
    assert means["time_recency"] == pytest.approx(
        (pd.Timestamp(day) - own.max()).dt.days.mean() + 1
    )
    assert rows["joined_rows"].mean() == pytest.approx(means["joined_rows"], rel=0.15)


def test_a_joined_table_that_runs_longer_does_not_move_the_day(out):
    visits = ORDERS.assign(ts=ORDERS["ts"] + pd.Timedelta(days=300))
    assert release(ORDERS, out, Job(join=[visits], clusters=2)).people.as_of < "2027-02-01"


@pytest.mark.judging("none")
def test_a_window_that_link_is_not_given_is_noticed(tmp_path):
    trip = Trip(ORDERS, tmp_path, where="ts>=2026-10-01", epsilon=4)
    with pytest.raises(InputError, match=r"outside the release's range in 'ts_tenure'.*--where"):
        trip.link(ORDERS, by="ts_tenure")
    assert {"rows", "ts_tenure"} <= set(trip.link(ORDERS, "amount_mean").changed_columns)
    assert not trip.link(ORDERS, by="ts_tenure", where="ts>=2026-10-01").changed_columns
