import json
import logging
from dataclasses import replace

import numpy as np
import pytest

from ppdm_dask import InputError, Job, compare, release
from ppdm_dask.engine import progress
from ppdm_dask.methods import STEPS
from tests.support.tables import blobs, named, save

pytestmark = pytest.mark.judging("brief")


def test_the_usual_methods_share_their_passes(lake, tmp_path, small_blocks, monkeypatch, caplog):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with caplog.at_level(logging.INFO, "ppdm_dask"):
        compare(lake, job=Job(label="segment", sample=1_000, report=tmp_path / "r.json"))
    finished = [r.progress[0] for r in caplog.records if r.progress[1] == r.progress[2]]
    # A fit for each encoding and summary, and not for each method; and again on raw units, for CP.
    shared = [*["Fitting"] * 4, "Measuring"]
    assert [title for title in finished if title in [*shared, "Profiling"]] == 2 * shared
    assert finished.count("Sampling") == 3  # For real rows in each unit, and for synthesis.
    result = json.loads((tmp_path / "r.json").read_text())
    methods = {entry["method"]: entry for entry in result["methods"]}
    assert list(methods) == [*STEPS, "svd+shear", "microaggregate+rotate", "synthesize"]
    risks = {name: entry["risk"]["reidentification"] or 0 for name, entry in methods.items()}
    safe = [name for name, risk in risks.items() if risk <= 0.05]
    assert result["best"] == "synthesize" in safe
    assert {"microaggregate", "microaggregate+rotate"} <= set(safe) <= {*safe} - {"svd", "lu"}
    guarantees = [methods[name]["privacy"]["guarantee"] for name in ("lu", "microaggregate")]
    assert guarantees == ["attacks only", "groups"]
    assert methods.pop("synthesize")["privacy"]["guarantee"] == "differential privacy"
    assert len({entry["clustering"]["original_accuracy"] for entry in methods.values()}) == 1
    assert list(tmp_path.iterdir()) == [tmp_path / "r.json"]


@pytest.mark.parametrize("name", ["r.json", "r.html"])
def test_a_shared_job_does_not_replace_the_record_of_a_release(lake, tmp_path, out, name):
    job = Job(report=tmp_path / name, sample=200)
    release(lake, out, job)
    with pytest.raises(InputError, match="record of a release"):
        compare(lake, job=job)


def test_a_seed_repeats_a_comparison(lake):
    runs = [compare(lake, ["noise", "microaggregate"], Job(sample=500), seed=s) for s in (1, 1, 2)]
    assert runs[0].to_dict() == runs[1].to_dict()
    assert runs[0].methods[0].distortion != runs[2].methods[0].distortion


def test_the_best_is_by_the_algorithm_asked_for_and_proven_unless_poor(tmp_path):
    methods = ["synthesize", "microaggregate", "microaggregate:size=30"]
    found = compare(save(tmp_path, named(blobs())), methods, Job(clusters=3), seed=0)

    def best(algorithm, aris):
        scored = [
            replace(m, clustering=replace(m.clustering, algorithm=algorithm, ari=a, excess_cost=c))
            for m, a, c in zip(found.methods, aris, [0.05, 0.001, 0.02], strict=True)
        ]
        return methods.index(replace(found, methods=scored).best.method)

    assert best("kmeans", [0.9, 0.31, 0.96]) == best("em", [0.9, 0.31, 0.96]) == 0
    assert best("em", [0.31, 0.8, 0.96]) == best("em", [0.1, 0.2, 0.3]) == 2


def test_repeats_give_the_mean_and_spread_at_each_number_of_clusters(tmp_path):
    source, job = save(tmp_path, named(blobs(600))), Job(clusters=[2, 4])
    [one], [two] = (compare(source, "noise", job, repeats=n, seed=0).methods for n in (1, 2))
    first, mean = one.clustering.ari, two.clustering.ari
    assert not one.spread
    assert 0 < two.spread["ari"] == pytest.approx(abs(mean - first) * np.sqrt(2))
    assert [each.clusters for each in two.clustering.by_clusters] == [2, 4]
    assert np.mean([each.ari for each in two.clustering.by_clusters]) == pytest.approx(mean)


@pytest.mark.parametrize("standardize", [True, False])
def test_lu_and_pca_are_measured_on_a_table_with_categories(tmp_path, standardize):
    rng = np.random.default_rng(0)
    table = {"c": rng.choice(list("abc"), 600), "d": rng.choice(list("uv"), 600)}
    source = save(tmp_path, table | named(blobs(600, 2)))
    job = Job(clusters=2, sample=300, exact_ranks=True, standardize=standardize)
    lu, pca, narrow = (
        m.distortion for m in compare(source, ["lu", "pca", "pca:rank=2"], job).methods
    )
    assert list(pca.S_by_column) == ["x0", "x1", "c=a", "c=b", "d=u"]
    assert all(each.basis[name] == "all rows" for each in (lu, pca) for name in ("S", "VD", "RK"))
    assert "number of columns" in narrow.undefined["S"]


def test_cp_and_ck_are_of_raw_units_where_z_scores_have_none(tmp_path):
    source, methods = save(tmp_path, named(blobs(600) + np.arange(5))), ["lu", "svd:rank=1"]
    usual, raw = (
        compare(source, methods, Job(clusters=2, standardize=each), seed=0).methods
        for each in (True, False)
    )
    for ours, theirs in ((a.distortion, b.distortion) for a, b in zip(usual, raw, strict=True)):
        assert (ours.CP, ours.CK, ours.undefined) == (theirs.CP, theirs.CK, {})
        assert (ours.basis["CP"], theirs.basis["CP"]) == ("raw units", "all rows")
        assert ours.VD != theirs.VD
    assert usual[0].distortion.CP > 0


def test_options_apply_where_they_can_and_other_preparations_are_named(tmp_path):
    source = save(tmp_path, {"age": blobs()[:, 0], "spend": np.exp(blobs()[:, 1])})
    job = Job(epsilon=5, exact_ranks=True, clusters=2, sample=1_500)
    found = compare(source, ["noise", "synthesize"], job, seed=0)
    assert (found.methods[0].distortion.basis["RK"], found.best.privacy.epsilon) == ("all rows", 5)
    assert found.caveat is None
    assert len({method.clustering.rerun_ari for method in found.methods}) == 1  # One original.
    for method, option in [("noise", "--epsilon"), ("synthesize", "--exact-ranks")]:
        with pytest.raises(InputError, match=option):
            compare(source, method, job)


def test_a_method_that_does_not_suit_is_skipped_unless_asked_for(tmp_path):
    source = save(tmp_path, named(blobs(1_000, 1)))
    assert list(compare(source).skipped) == ["svd", "svd+shear"]
    with pytest.raises(InputError, match="svd can't"):
        compare(source, ["noise", "svd"])
