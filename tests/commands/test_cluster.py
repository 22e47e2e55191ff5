"""The analyst's side, and scikit-learn as an outside judge of what the owner is told."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans

from ppdm_dask import InputError, Job, cluster, link, release
from ppdm_dask.measures.algorithms import choose_clusters
from ppdm_dask.report.html import readme
from tests.support.tables import grouped, read, save, z_scores

pytestmark = pytest.mark.judging("brief")

ROWS = 6_000
SEGMENT = np.arange(ROWS) % 3


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    days = rng.normal(18_000 + 400 * SEGMENT, 60).astype(int)
    return pd.DataFrame(
        {
            "customer_id": np.arange(ROWS),
            "age": rng.normal(25 + 20 * SEGMENT, 3),
            "spend": rng.lognormal(3 + 2 * SEGMENT, 0.3),
            "joined": days.astype("M8[D]"),
            "plan": np.where(rng.random(ROWS) < 0.95, np.array(["a=1", "b", "c"])[SEGMENT], "b"),
        }
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory, table):
    folder = tmp_path_factory.mktemp("cluster")
    job = Job(pseudonym="customer_id", key=folder / "key.json", columns={"spend": "log"})
    release(save(folder / "source", table), folder / "release", job.updated(clusters=3, epsilon=5))
    return folder


def test_the_number_is_chosen_and_clusters_are_described_in_real_units(folder, table, out):
    found = cluster(folder / "release", out)
    assert found.clusters == 3
    assert found.silhouettes[2] < found.silhouettes[3] > found.silhouettes[4]
    for segment, portrait in enumerate(sorted(found.portraits, key=lambda p: p.means["age"])):
        own, means = table[segment == SEGMENT], portrait.means
        assert portrait.size == pytest.approx(len(own), rel=0.1)
        assert means["age"] == pytest.approx(own["age"].mean(), abs=1.5)
        assert means["spend"] == pytest.approx(own["spend"].mean(), rel=0.2)
        assert abs(pd.Timestamp(means["joined"]) - own["joined"].mean()).days < 30
        shares = own["plan"].value_counts(normalize=True)
        value, share = next(iter(portrait.commonest["plan"].items()))
        assert (value, share) == (shares.index[0], pytest.approx(shares.iloc[0], abs=0.06))


def test_a_silhouette_that_only_rises_is_no_peak():
    scores = [0.42, 0.38, 0.41, 0.36, 0.33, 0.36, 0.38, 0.42, 0.45, 0.47]
    assert choose_clusters(dict(enumerate(scores, 2))) == 4


@pytest.fixture(scope="module")
def encoded(folder):
    job = Job(method="synthesize+encode", pseudonym="customer_id", key=folder / "other.json")
    release(folder / "source", folder / "encoded", job.updated(clusters=3))
    return folder / "encoded"


def test_our_clusters_are_as_tight_as_scikit_learns(encoded, out):
    assert not cluster(encoded, out, 7).silhouettes
    rows = read(encoded).merge(read(out)).drop(columns="customer_id")
    points = rows.drop(columns="cluster")
    ours = ((points - rows.groupby("cluster").transform("mean")) ** 2).sum().sum()
    assert ours < 1.03 * KMeans(7, n_init=5, random_state=0).fit(points).inertia_


@pytest.mark.parametrize("method", ["synthesize", "microaggregate+rotate"])
def test_the_report_foretells_a_round_trip_by_scikit_learn(tmp_path, out, method):
    x = z_scores(np.random.default_rng(0).uniform(size=(1_500, 6)) + SEGMENT[:1_500, None] / 2)
    source = pd.DataFrame(x, columns=list("abcdef")).assign(id=np.arange(len(x)))
    job = Job(person="id", method=method, pseudonym="id", key=tmp_path / "key.json", clusters=3)
    told = release(source, out, job).clustering
    rows, model = read(out), KMeans(3, n_init=5, random_state=0)
    labels = rows[["id"]].assign(cluster=model.fit_predict(rows.drop(columns="id")))
    link(source, labels, tmp_path / "linked", job.key)
    labelled = pd.DataFrame(x).groupby(read(tmp_path / "linked").sort_values("id").cluster.values)
    cost, least = ((x - labelled.transform("mean").values) ** 2).sum(), model.fit(x).inertia_
    assert told.excess_cost == pytest.approx(cost / least - 1, abs=0.01)
    assert told.structure_kept == pytest.approx((x.size - cost) / (x.size - least), abs=0.01)


def test_real_rows_are_labelled_but_not_described(table, tmp_path, out):
    release(table.head(600), tmp_path / "release", grouped(clusters=2))
    found = cluster(tmp_path / "release", out, 3)
    assert (sum(found.sizes.values()), found.portraits) == (600, [])
    with pytest.raises(InputError, match="one number"):
        cluster(tmp_path / "release", tmp_path / "other", [2, 3])


def test_the_readme_follows_from_the_manifest_alone(folder, encoded):
    for dest, own in (
        (folder / "release", "age double a number"),
        (encoded, "plan=a=1 a category"),
    ):
        notes = json.loads((dest / "_ppdm.json").read_text())
        text = (dest / "_README.txt").read_text()
        assert text == readme(notes["columns"], notes)
        for words in (own, "release/*.parquet", "customer_id, unchanged", "tenth"):
            assert words in " ".join(text.split())
    assert "\x1b" not in readme({"\x1b[2J": "private", "\x1bid": "pseudonym"}, {})


def test_link_says_what_sets_each_cluster_apart(folder, table, tmp_path, out):
    cluster(folder / "release", tmp_path / "labels", 3)
    found = link(folder / "source", tmp_path / "labels", out, folder / "key.json")
    youngest = np.argmin([each.means["age"] for each in found.clusters])
    traits = {trait.name: trait.difference for trait in found.traits[youngest]}
    assert traits["age"] == pytest.approx(-20 / table["age"].std(), rel=0.1)
    assert traits["plan=a=1"] == pytest.approx(1.36, abs=0.1)
