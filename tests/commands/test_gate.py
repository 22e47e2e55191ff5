"""Groups are safe, the papers' methods alone are not, and neither is a careless owner."""

import json
import re
import shlex
from functools import cache, partial

import numpy as np
import pyarrow.parquet as pq
import pytest

from ppdm_dask import InputError, RiskTooHigh, compare, release
from ppdm_dask.keys.key import Key
from ppdm_dask.keys.pseudonyms import Pseudonyms
from ppdm_dask.location import Location
from ppdm_dask.methods import STEPS
from ppdm_dask.methods.cells import Counts
from tests.support.judging import judging
from tests.support.reference import least_squares_attack
from tests.support.tables import UCI, anyway, blobs, grouped, named, read, save, smallest_crowd

PAPERS_METHODS = [*(step for step in STEPS if step != "microaggregate"), "svd+shear"]


@pytest.fixture(scope="module")
def census(data):
    return data / "uci/census_income.parquet"


def refused(source, out, **settings):
    with pytest.raises(RiskTooHigh) as caught:
        release(source, out, grouped(**{"clusters": 2} | settings))
    assert not out.exists()
    return caught.value


@pytest.mark.parametrize("name", UCI)
@pytest.mark.judging("none")
def test_public_tables_are_published_safely_with_and_without_their_class(data, out, name):
    source = data / "uci" / f"{name}.parquet"
    assert (
        release(source, out, grouped(person="none")).risk.reidentification
        == 1 / smallest_crowd(out)
        <= 0.05
    )
    classes = read(source).iloc[:, -1]
    if classes.value_counts().min() >= 20:
        release(
            source, out, grouped(person="none", keep=[classes.name], clusters=2, overwrite=True)
        )
        assert smallest_crowd(out) >= 20
        assert sorted(read(out)[classes.name]) == sorted(classes)
    else:
        assert f"kept {classes.name!r}" in str(
            refused(source, out.parent / "kept", keep=classes.name, person="none")
        )


@pytest.fixture(scope="module")
def sampled_census(census):
    """A quarter of it, as each attack looks through every row."""
    return read(census)[::4]


@pytest.fixture(scope="module")
def released_census(sampled_census, tmp_path_factory):
    """From a method to its rows, in the census's order."""
    folder = tmp_path_factory.mktemp("census")
    source = sampled_census.assign(row=np.arange(len(sampled_census)))

    def rows(method, categories):
        job = anyway(method, keep="row", sample=100, categories=categories, overwrite=True)
        with judging("none"):
            release(source, folder / "out", job)
        return read(folder / "out").sort_values("row").drop(columns="row").to_numpy(float)

    return rows


@pytest.fixture(scope="module")
def encoded_census(released_census):
    return cache(partial(released_census, "shear:low=0,high=0"))


@pytest.mark.parametrize("method", PAPERS_METHODS)
def test_papers_methods_are_refused_at_no_less_than_a_plain_attack(
    sampled_census, encoded_census, released_census, out, method
):
    risk = refused(sampled_census, out, method=method, person="none").report.risk.reidentification
    categories = "ordinal" if method == "fuzzy" else "onehot"
    tables = encoded_census(categories), released_census(method, categories)
    assert risk >= least_squares_attack(*tables, targets=200)


@pytest.mark.parametrize("method", PAPERS_METHODS)
def test_papers_methods_are_refused_on_invented_people_too(tmp_path, out, method):
    error = refused(
        save(tmp_path / "source", named(blobs(1_000, 12))), out, method=method, person="none"
    )
    assert error.report.risk.reidentification > 0.5
    assert error.report.privacy.guarantee == "attacks only"


@pytest.mark.parametrize("method", ["noise:scale=9", "microaggregate+rotate"])
def test_a_unique_kept_column_is_refused_and_blamed(lake, tmp_path, out, method):
    files = {"key": tmp_path / "key.json", "report": tmp_path / "report.json"}
    error = refused(lake, out, method=method, keep="customer_id,segment", **files)
    assert "kept 'customer_id' are" in str(error)
    assert "--keep segment" in str(error)
    assert json.loads(files["report"].read_text())["published"] is False
    assert list(tmp_path.iterdir()) == [files["report"]]


def test_columns_that_are_rare_only_together_are_blamed_together(tmp_path, out):
    n = np.arange(900)
    source = save(tmp_path / "source", {**named(blobs(900)), "a": n // 30, "b": n % 30})
    assert "kept 'a', 'b' are" in str(refused(source, out, keep="a,b", person="none"))


@pytest.mark.parametrize("settings", [{"method": "svd+shear"}, {"method": "lu", "max_risk": 0.01}])
def test_the_advice_works(lake, out, settings):
    [advice] = shlex.split(re.search(r"--method (\S+)\. ", str(refused(lake, out, **settings)))[1])
    assert release(lake, out, grouped(**settings | {"method": advice})).published


def test_small_groups_need_a_higher_limit(lake, out):
    error = str(refused(lake, out, method="microaggregate:size=5,groups=4096"))
    assert "microaggregate:size=20" in error
    assert "--max-risk 0.2." in error


def test_ties_do_not_hide_the_unique_few(census, out):
    risk = refused(
        census, out, method="rotate", private="age,race,sex,marital_status", person="none"
    ).report.risk
    assert risk.attacks.insider.everyone.rate < 0.1 < 0.5 < risk.reidentification


def test_an_average_does_not_hide_the_isolated(census, out):
    numeric = "age,fnlwgt,education_num,capital_gain,capital_loss,hours_per_week"
    risk = refused(
        census, out, method="noise:scale=0.5", private=numeric, person="none"
    ).report.risk
    assert risk.attacks.insider.everyone.rate < 0.05 < 0.25 < risk.reidentification


@pytest.mark.parametrize("method", ["microaggregate+rotate", "noise:scale=9"])
def test_a_sparsely_filled_kept_column(people, tmp_path, out, method):
    addresses = [f"{row} High Street" if row % 67 == 0 else None for row in range(len(people))]
    source = save(tmp_path / "source", people.append_column("address", [addresses]))
    assert "kept 'address'" in str(refused(source, out, method=method, keep="address"))


def test_keeping_race_leaves_nobody_alone(census, out):
    report = release(census, out, grouped(person="none", keep="race", clusters=3))
    assert smallest_crowd(out) >= 20
    assert report.clustering.excess_cost < 0.05


def test_cells_are_counted_on_all_rows_and_not_on_the_sample(tmp_path, out):
    source = save(tmp_path / "source", {**named(blobs(200_000, 3)), "k": np.arange(200_000) % 20})
    report = release(source, out, grouped(person="none", keep="k", sample=2_000))
    assert report.risk.reidentification == 1 / smallest_crowd(out) <= 0.05
    assert report.risk.attacks.reidentification > 0.05


def test_many_rows_for_each_person(tmp_path, out):
    rows = np.repeat(blobs(200), 30, axis=0) + np.random.default_rng(0).normal(0, 0.01, (6_000, 5))
    source = save(tmp_path / "source", {**named(rows), "user_id": np.arange(6_000) // 30})
    error = refused(source, out, drop="user_id")
    assert error.report.risk.reidentification == 1
    assert re.search("'user_id' has 30.0 rows.*--summarise auto", str(error))
    assert release(source, out, grouped(person="none")).published


@pytest.mark.parametrize("wild", [1, 90])
def test_wild_incomes(people, tmp_path, out, wild):
    frame = people.to_pandas()
    frame.loc[17 : 16 + wild, "income"] = 999_999_999
    source = save(tmp_path / "source", frame[["age", "income", "segment"]], 3)
    for sample in (300, 6_000):
        job = grouped(
            person="none", method="microaggregate", label="segment", sample=sample, overwrite=True
        )
        report = release(source, out, job)
        assert [column.clipped for column in report.columns] == [0, wild, 0]
        assert report.clustering.accuracy > 0.995 - wild / 6_000
        assert 1 < read(out)["income"].max() < 2


@pytest.mark.judging("none")
def test_a_few_busy_people_get_no_group_of_their_own(tmp_path, out):
    person = np.r_[np.arange(3_000), np.repeat(np.arange(30), 40)]
    columns = {**named(blobs(3_000)[person]), "user_id": person, "k": person % 2}
    source, key = save(tmp_path / "source", columns, 3), tmp_path / "key.json"
    release(source, out, grouped(pseudonym="user_id", keep="k", key=key))
    pseudonyms = pq.read_table(out)["user_id"]
    assert len(pseudonyms.unique()) == len(person)  # Or a person's groups could be tied together.
    who = Pseudonyms(Key.read(Location.parse(key)).secret).open(pseudonyms)[:, 0]
    assert read(out).assign(who=who).groupby(["c1", "k"])["who"].nunique().min() >= 20


def test_one_persons_many_rows_do_not_hide_their_kept_value(tmp_path, out):
    person = np.r_[np.arange(1_000), [0] * 30]
    source = save(tmp_path / "source", {**named(blobs(1_030)), "user_id": person, "k": person == 0})
    assert refused(source, out, keep="k").report.risk.reidentification == 1


def test_rare_kept_values_count_even_where_no_attack_on_the_sample_meets_them(tmp_path, out):
    source = save(tmp_path / "source", {**named(blobs(20_000)), "k": np.arange(20_000) == 7})
    assert "kept 'k'" in str(refused(source, out, method="noise:scale=50", keep="k", person="none"))


def test_a_small_table_does_not_pass_by_luck(data):
    for seed in range(6):
        [noise] = compare(
            data / "uci/pima.parquet", ["noise:scale=2"], grouped(clusters=2), seed=seed
        ).methods
        assert not noise.risk.is_acceptable


@pytest.mark.judging("none")
def test_too_few_rows(people, tmp_path, out):
    with pytest.raises(InputError, match="40 rows for two groups"):
        release(save(tmp_path / "39", people[:39]), out, grouped())
    job = grouped(key=tmp_path / "key.json", overwrite=True)
    release(save(tmp_path / "all", people), out, job)
    with pytest.raises(InputError, match="too few for one group"):
        release(save(tmp_path / "19", people[:19]), out, job)
    release(save(tmp_path / "20", people[:20]), out, job)
    assert smallest_crowd(out) == 20


def test_rows_that_were_written_have_the_last_word(lake, out, monkeypatch):
    """Even if the count before writing were wrong, a thin cell would not be published."""
    monkeypatch.setattr(Counts, "renamed", lambda *_: Counts.of(np.zeros(20, np.uint64)))
    assert refused(lake, out, keep="customer_id").report.risk.smallest_cell == 1
