"""The default method, as its users meet it."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.cluster import HDBSCAN
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from ppdm_dask import InputError, Job, RiskTooHigh, cluster, link, release
from ppdm_dask.measures import accuracy
from tests.support.tables import UCI, blobs, contents, named, read, round_trip, save

pytestmark = pytest.mark.judging("brief")


@pytest.fixture(scope="module")
def trip(tmp_path_factory, lake):
    folder = tmp_path_factory.mktemp("trip")
    return folder, *round_trip(lake, folder, keep="region", label="segment")


@pytest.fixture(scope="module")
def frame(people):
    return people.to_pandas()


def test_the_round_trip(trip, frame):
    folder, report, linkage, linked = trip
    joined = frame.merge(linked, validate="1:1")
    assert len(joined) == 6_000
    assert accuracy(joined["segment"], joined["cluster"]) > 0.99
    assert (report.privacy.epsilon, report.privacy.delta, report.privacy.unit) == (
        1,
        1e-6,
        "person",
    )
    assert report.risk.reidentification is None
    assert report.risk.smallest_cell >= 20
    assert "owner only" in linkage.notice
    assert "owner only" in (folder / "linked/_README.txt").read_text()


def test_an_encoded_release_has_scales_that_give_real_units(frame, tmp_path, out):
    job = Job(method="synthesize+encode", keep="region", drop="segment", clusters=2)
    release(frame, out, job.updated(pseudonym="customer_id", key=tmp_path / "key.json"))
    released = read(out)
    assert (released["age"].mean(), released["age"].std()) == pytest.approx((0, 1), abs=0.01)
    assert list(released) == ["customer_id", "age", "income", "balance", "visits", "region"]
    assert released["customer_id"].str.fullmatch("[0-9a-f]{32}").all()
    assert released["customer_id"].is_unique
    scale = json.loads((out / "_ppdm.json").read_text())["scales"]["age"]
    ages = scale["shift"] + scale["scale"] * released["age"]
    assert (ages.mean(), ages.std()) == pytest.approx(
        (frame["age"].mean(), frame["age"].std()), rel=0.05
    )
    assert scale["shift"] != pytest.approx(frame["age"].mean(), rel=1e-7)


def test_kept_columns_keep_their_types_and_their_tie_to_clusters(frame, out):
    tier = frame["segment"].map({"starter": 1, "family": 2, "senior": 3}).astype("int8")
    rare = frame["region"].mask(frame.index % 8 == 0, "secret " + (frame.index // 80).astype(str))
    job = Job(private="age,income", keep="tier,rare", standardize=False, clusters=3)
    report = release(frame.assign(tier=tier, rare=rare), out, job)
    released = read(out)
    assert released["tier"].dtype == "int8"
    assert released.groupby("tier")["age"].median().tolist() == pytest.approx([26, 45, 68], abs=2)
    assert (released["rare"] == "(other)").mean() == pytest.approx(1 / 8, abs=0.06)
    assert report.columns[-1].pooled == 750
    assert not any(b"secret" in data for data in contents(out).values())


@pytest.mark.judging("none")
def test_a_kept_column_is_drawn_like_any_other_and_not_clustered(lake, frame, tmp_path, out):
    release(lake, out, Job(keep="income", clusters=2))
    assert read(out)["income"].median() == pytest.approx(frame["income"].median(), rel=0.1)
    assert "income" not in cluster(out, tmp_path / "labels", 2).portraits[0].means


def test_a_refusal_leaves_only_its_report(frame, tmp_path, out):
    with pytest.raises(RiskTooHigh, match="too few") as caught:
        release(frame[:50], out, Job(key=tmp_path / "key.json", report=tmp_path / "r.json"))
    assert caught.value.report.published is False
    assert json.loads((tmp_path / "r.json").read_text())["published"] is False
    assert list(tmp_path.iterdir()) == [tmp_path / "r.json"]


@pytest.mark.parametrize(
    "method", ["synthesize+fuzzy", "synthesize+svd+shear", "synthesize:groups=5+lu"]
)
def test_the_papers_steps_follow_it_and_are_published(frame, tmp_path, method):
    report, _, linked = round_trip(frame, tmp_path, method=method, drop="region,segment")
    assert report.privacy.guarantee == "differential privacy"
    assert accuracy(frame["segment"], frame.merge(linked)["cluster"]) > 0.9
    assert read(tmp_path / "release").iloc[:, 1].between(0, 1).all() == ("fuzzy" in method)


def test_a_tenth_of_the_labels_serves_everyone_and_one_segment_only_its_own(trip, frame, tmp_path):
    folder, _, _, linked = trip
    labels = read(folder / "labels")[["customer_id", "cluster"]]
    link(frame, labels[::10], tmp_path / "tenth", folder / "key.json")
    assert len(read(tmp_path / "tenth").merge(linked)) / 6_000 > 0.995
    one = labels[labels["cluster"] == 1].assign(cluster="vip")
    linkage = link(frame, one, tmp_path / "one", folder / "key.json")
    expected = set(linked["customer_id"][linked["cluster"] == 1])
    assert len(set(read(tmp_path / "one")["customer_id"]) ^ expected) < 20
    assert linkage.unlabelled_rows == 6_000 - linkage.rows


def test_ten_new_customers_need_only_the_key_and_its_ledger(trip, frame, tmp_path, out):
    folder, _, _, linked = trip
    shutil.copy(folder / "key.json", tmp_path)
    shutil.copytree(folder / "key.json.ledger", tmp_path / "key.json.ledger")
    new = frame[:10].assign(customer_id=list("abcdefghij")).drop(columns=["region", "segment"])
    linkage = link(new, folder / "labels", out, tmp_path / "key.json")
    assert read(out)["cluster"].tolist() == linked["cluster"][:10].tolist()
    assert (linkage.clusters, linkage.undescribed_clusters) == (
        [],
        linked["cluster"][:10].nunique(),
    )
    with pytest.raises(InputError, match="lacks the column 'age'"):
        link(new.drop(columns="age"), folder / "labels", tmp_path / "other", tmp_path / "key.json")


@pytest.mark.judging("none")
def test_labels_of_another_key_are_refused(trip, frame, tmp_path, out):
    release(
        frame,
        tmp_path / "other",
        Job(pseudonym="customer_id", key=tmp_path / "key.json", clusters=2),
    )
    with pytest.raises(InputError, match="Check that the key"):
        link(frame, trip[0] / "labels", out, tmp_path / "key.json")


@pytest.mark.judging("none")
def test_another_tools_clusters_of_any_shape_come_back(tmp_path, out):
    x, moon = make_moons(8_000, noise=0.04, random_state=0)
    frame, key = pd.DataFrame({"user_id": np.arange(8_000), **named(x)}), tmp_path / "key.json"
    release(frame, tmp_path / "release", Job(pseudonym="user_id", key=key, clusters=2))
    drawn = read(tmp_path / "release")
    found = HDBSCAN(min_cluster_size=400, min_samples=20, copy=True).fit_predict(
        drawn[["x0", "x1"]]
    )
    link(frame, drawn[["user_id"]].assign(found=found), out, key)
    assert adjusted_rand_score(moon, read(out)["cluster"]) > 0.95


def test_a_small_table_is_refused_with_advice_that_works(out):
    frame = pd.DataFrame(named(blobs(150)))
    with pytest.raises(RiskTooHigh, match="--method microaggregate") as caught:
        release(frame, out, Job(person="none"))
    epsilon = float(re.search(r"give --epsilon (\S+),", str(caught.value))[1])
    assert release(frame, out, Job(person="none", epsilon=epsilon)).published


@pytest.mark.parametrize("name", [name for name in UCI if name not in ("glass", "haberman")])
def test_public_tables_publish(data, out, name):
    assert (
        release(
            data / "uci" / f"{name}.parquet", out, Job(person="none", clusters=3)
        ).clustering.excess_cost
        < 0.3
    )


@pytest.mark.judging("none")
def test_no_group_is_smaller_than_the_risk_allows(lake, out):
    assert release(lake, out, Job(max_risk=0.001, clusters=2)).risk.smallest_cell >= 1_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "svd+synthesize"}, "must be the first"),
        ({"method": "microaggregate", "epsilon": 1}, "--epsilon is for differential privacy"),
        ({"exact_ranks": True}, "--exact-ranks"),
        ({"epsilon": 0}, "epsilon"),
        ({"method": "synthesize:delta=0.5"}, "delta"),
    ],
)
def test_no_option_is_ignored(lake, out, settings, message):
    with pytest.raises(InputError, match=message):
        release(lake, out, Job(**settings))


def test_a_sample_stands_for_a_large_table(tmp_path, out, monkeypatch):
    monkeypatch.setattr("ppdm_dask.privacy.curator.FEWEST_PEOPLE", 3_000)
    monkeypatch.setattr("ppdm_dask.privacy.curator.MOST_CELLS", 1)
    frame = pd.DataFrame(named(blobs(150_000)))
    for source, person in ((frame, "none"), (frame.assign(user_id=frame.index), None)):
        report = release(source, out, Job(person=person, clusters=3, overwrite=True))
        assert report.rows == len(read(out)) == pytest.approx(150_000, rel=0.12)
        assert (report.clustering.basis, report.clustering.rows < 4_000) == ("sample", True)
        assert cluster(out, tmp_path / "labels", 3, overwrite=True).rows == report.rows


def test_a_kept_struct_may_be_null_though_its_field_may_not(tmp_path, out):
    kind = pa.struct([pa.field("a", pa.int64(), nullable=False)])
    kept = pa.array([None, {"a": 0}, {"a": 1}] * 2_000, kind)
    release(
        save(tmp_path / "source", {"x": np.arange(6_000) % 7, "k": kept}),
        out,
        Job(person="none", keep="k"),
    )
    assert set(map(str, read(out)["k"])) == {"None", "{'a': 0}", "{'a': 1}"}
