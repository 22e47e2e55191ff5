import json
import logging

import pytest

from ppdm_dask import InputError, Job, compare, release
from ppdm_dask.engine import progress
from ppdm_dask.methods import STEPS
from tests.support.tables import blobs, named, save


def test_the_usual_methods_share_their_passes(lake, tmp_path, small_blocks, monkeypatch, caplog):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with caplog.at_level(logging.INFO, "ppdm_dask"):
        compare(lake, job=Job(label="segment", sample=1_000, report=tmp_path / "r.json"))
    finished = [r.progress[0] for r in caplog.records if r.progress[1] == r.progress[2]]
    # A fit for each encoding and summary, and not for each method; then synthesize's own pass.
    fits = ["Fitting"] * 4
    assert finished == [
        "Reading footers",
        "Counting people",
        "Profiling",
        *fits,
        "Measuring",
        "Sampling",
    ]
    result = json.loads((tmp_path / "r.json").read_text())
    methods = {entry["method"]: entry for entry in result["methods"]}
    assert list(methods) == [*STEPS, "svd+shear", "microaggregate+rotate", "synthesize"]
    safe = [name for name, entry in methods.items() if entry["risk"]["reidentification"] <= 0.05]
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


def test_a_method_that_does_not_suit_is_skipped_unless_asked_for(tmp_path):
    source = save(tmp_path, named(blobs(1_000, 1)))
    assert list(compare(source).skipped) == ["svd", "svd+shear"]
    with pytest.raises(InputError, match="svd can't"):
        compare(source, ["noise", "svd"])
