"""Batch after batch under one key: what is charged, and what is free."""

import shutil
import stat

import numpy as np
import pytest

from ppdm_dask import InputError, Job, RiskTooHigh, RunError, cluster, link, release
from ppdm_dask.keys.ledger import Ledger
from ppdm_dask.publish.staging import Staging
from tests.support.processes import start_release
from tests.support.tables import contents, read

pytestmark = pytest.mark.judging("none")


@pytest.fixture
def frame(people):
    return people.to_pandas().drop(columns="region")


@pytest.fixture
def job(frame, tmp_path):
    """Of a key that has published its first batch, at `first`."""
    job = Job(
        key=tmp_path / "key.json", pseudonym="customer_id", overwrite=True, clusters=3, sample=500
    )
    release(frame, tmp_path / "first", job)
    return job


def test_a_retry_is_the_same_release_and_is_free(frame, job, tmp_path):
    before = contents(tmp_path)
    privacy = release(frame.assign(new=1), tmp_path / "first", job).privacy
    assert contents(tmp_path) == before
    assert (privacy.replayed, privacy.epsilon, privacy.batches) == (True, 1, 1)
    assert privacy.total_epsilon == pytest.approx(1, abs=1e-4)
    assert privacy.batches_left > 364
    assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.glob("*.ledger/*")} == {0o600}


@pytest.mark.parametrize("change", ["destination", "content", "settings"])
def test_anything_else_gets_fresh_noise_and_is_charged(frame, job, tmp_path, change):
    before = read(tmp_path / "first")
    dest = tmp_path / ("second" if change == "destination" else "first")
    frame.loc[5_999, "age"] += change == "content"
    privacy = release(
        frame, dest, job.updated(max_risk=0.04) if change == "settings" else job
    ).privacy
    assert (privacy.replayed, privacy.epsilon, privacy.batches) == (False, 0.3, 2)
    assert 1.03 < privacy.total_epsilon < 1.1
    assert not set(read(dest)["customer_id"]) & set(before["customer_id"])
    assert read(dest)["age"].mean() != before["age"].mean()


@pytest.mark.judging("brief")
def test_drift_is_followed_and_reported_and_both_batches_link(frame, job, tmp_path, out):
    moved = frame.assign(age=frame["age"] + 170)
    report = release(moved, out, job)
    drift = {column.name: column.drift for column in report.columns}
    first = read(tmp_path / "first")["age"]
    expected = (moved["age"].mean() - first.mean()) / first.std()
    assert (drift["age"], drift["visits"]) == pytest.approx((expected, 0), abs=0.1)
    assert read(out)["age"].mean() == pytest.approx(moved["age"].mean(), abs=0.2 * first.std())
    assert report.clustering.error_rate < 0.02
    cluster(tmp_path / "first", tmp_path / "labels", 3)
    assert link(frame, tmp_path / "labels", tmp_path / "linked", job.key).rows == 6_000

    # Linking doesn't clip the ages that moved, so it can tell the older from the younger.
    drawn = read(out)
    labels = drawn[["customer_id"]].assign(cluster=(drawn["age"] > drawn["age"].median()) * 1)
    link(moved, labels, tmp_path / "linked", job.key, overwrite=True)
    ages = read(tmp_path / "linked").merge(moved).groupby("cluster")["age"].mean()
    assert ages[1] - ages[0] > frame["age"].std()


def test_a_batch_past_the_budget_is_refused_but_a_retry_is_not(frame, job, tmp_path, out):
    release(frame, tmp_path / "second", job.updated(budget=1.07))
    with pytest.raises(RiskTooHigh, match=r"budget of 1\.07.*--budget 2"):
        release(frame, out, job)
    assert not out.exists()
    assert release(frame, tmp_path / "second", job).privacy.batches_left == 0
    assert release(frame, out, job.updated(budget=2)).privacy.batches == 3


def test_a_refusal_is_charged_for_what_it_looked_at(frame, job, tmp_path, out):
    with pytest.raises(RiskTooHigh, match="too few"):
        release(frame[:30], out, job)
    privacy = release(frame, tmp_path / "first", job).privacy
    assert (1 < privacy.total_epsilon < 1.01, privacy.batches) == (True, 1)


@pytest.mark.parametrize("loss", ["all", "first entry", "a digit"])
def test_a_lost_ledger_never_starts_again_from_zero(frame, job, tmp_path, out, loss):
    release(frame, tmp_path / "second", job)
    [entry] = tmp_path.glob("*.ledger/*-000001.json")
    if loss == "all":
        shutil.rmtree(entry.parent)
    elif loss == "first entry":
        entry.unlink()
    else:
        entry.write_text(entry.read_text().replace('"spent": 0.05', '"spent": 0.00'))
    with pytest.raises(InputError, match="backup"):
        release(frame, out, job)


def test_a_ledger_that_cannot_be_written_stops_the_run_first(frame, tmp_path, out):
    (tmp_path / "key.json.ledger").write_text("a file")
    with pytest.raises(InputError, match="the ledger"):
        release(frame, out, Job(key=tmp_path / "key.json"))


def test_a_run_that_fails_after_its_fit_is_charged_once(frame, job, out, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Staging, "publish", lambda _: open("/nowhere/at/all"))  # noqa: SIM115
        with pytest.raises(RunError):
            release(frame, out, job)
    privacy = release(frame, out, job).privacy
    assert (privacy.replayed, privacy.batches) == (True, 2)


@pytest.mark.slow
def test_a_killed_run_is_in_the_ledger(frame, job, tmp_path, out):
    frame.to_parquet(tmp_path / "source")
    moment = "ppdm_dask.publish.staging:Staging.seal"
    killed = start_release(
        tmp_path / "source", tmp_path / "killed", moment, tmp_path / "paused", "--key", job.key
    )
    killed.kill()
    killed.communicate()
    assert release(frame, out, job).privacy.batches == 3


def test_two_runs_at_once_are_both_charged(frame, job, tmp_path, out, monkeypatch):
    real = Ledger.append

    def overtaken(*arguments):
        monkeypatch.setattr(Ledger, "append", real)
        release(frame, tmp_path / "rival", job)
        real(*arguments)

    monkeypatch.setattr(Ledger, "append", overtaken)
    assert release(frame, out, job).privacy.batches == 3
    assert len(list(tmp_path.glob("*.ledger/*"))) == 6


def test_runs_with_no_key_are_not_added_up_and_never_repeat(frame, tmp_path):
    reports = [release(frame, tmp_path / name, Job(clusters=2, sample=500)) for name in "ab"]
    assert reports[0].privacy.total_epsilon is None
    assert not np.isin(
        read(tmp_path / "a")["income"][:50], read(tmp_path / "b")["income"][:50]
    ).all()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
