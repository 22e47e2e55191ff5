"""Ways round the noise: whether a run ends, what a refusal says, and what DEST claims."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from ppdm_dask import InputError, Job, RiskTooHigh, RunError, release
from ppdm_dask.privacy.accountant import Accountant, Budget, mu_squared, total_epsilon

pytestmark = pytest.mark.judging("brief")

JOB = Job(person="none", clusters=2)


def people(count=1_000):
    rng = np.random.default_rng(0)
    return {"age": rng.integers(18, 80, count), "spend": rng.normal(50, 9, count)}


def test_an_infinite_number_is_missing_and_the_owner_is_told(tmp_path, out):
    columns = people()
    columns["spend"][7] = np.inf
    pq.write_table(pa.table(columns), tmp_path / "people.parquet")
    report = release(tmp_path / "people.parquet", out, JOB)
    assert {column.name: column.unparsed for column in report.columns} == {"age": 0, "spend": 1}
    assert not np.isinf(pq.read_table(out)["spend"]).any()


def test_a_later_batch_states_an_epsilon_that_covers_the_first_batchs_names(tmp_path):
    job, stated = JOB.updated(key=tmp_path / "key.json"), []
    for name in ("first", "later"):
        report = release(pa.table(people()), tmp_path / name, job)
        stated.append(json.loads((tmp_path / name / "_ppdm.json").read_text())["privacy"])
    both = total_epsilon([mu_squared(Budget(each, 1e-6)) for each in (1, 0.3)], 1e-6)
    assert (stated[0]["epsilon"], report.privacy.epsilon) == (1, 0.3)
    assert 1 < both <= stated[1]["epsilon"] < both + 0.01
    assert f"{stated[1]['epsilon']:g}" in (tmp_path / "later" / "_README.txt").read_text()


def test_a_refusal_for_too_few_people_says_only_what_the_noisy_count_does(out, monkeypatch):
    def sixty(accountant, name, statistic, sensitivity, share):
        return np.full(np.shape(statistic), 60.0)

    monkeypatch.setattr(Accountant, "gaussian", sixty)
    refusals = set()
    for count in (25, 61, 150):
        with pytest.raises(RiskTooHigh, match="too few") as refusal:
            release(pa.table(people(count)), out, JOB)
        refusals.add(str(refusal.value))
    [refusal] = refusals
    assert "give --epsilon" in refusal


def test_a_refusal_names_the_column_that_was_taken_for_the_person(tmp_path, out):
    flags = pa.table(people() | {"email": np.arange(1_000) % 2 == 0})
    pa.csv.write_csv(flags, tmp_path / "people.csv")
    with pytest.raises(RiskTooHigh, match="--person, if 'email' doesn't tell people apart"):
        release(tmp_path / "people.csv", out)


def test_a_failure_to_describe_the_people_does_not_stop_a_release(out, monkeypatch):
    monkeypatch.setattr("ppdm_dask.mechanisms.synthesis.synthetic.describe", lambda *_: 1 / 0)
    with pytest.raises(RunError, match=r"was published.*ZeroDivisionError"):
        release(pa.table(people()), out, JOB)
    assert (out / "_SUCCESS").exists()


@pytest.mark.parametrize("error", [InputError, FloatingPointError, RunError, OSError])
def test_a_batch_that_its_answers_stop_is_charged(tmp_path, monkeypatch, error):
    def refuse(*_):
        raise error("Too wide.")

    job = JOB.updated(key=tmp_path / "key.json")
    release(pa.table(people()), tmp_path / "first", job)
    with monkeypatch.context() as patch:
        patch.setattr("ppdm_dask.mechanisms.synthesis.synthetic.choose_encoding", refuse)
        with pytest.raises(RunError if error is OSError else error, match="Too wide"):
            release(pa.table(people()), tmp_path / "second", job)
    report = release(pa.table(people()), tmp_path / "third", job)
    is_charged = report.privacy.total_epsilon > 1.09  # The two that were published make 1.06.
    assert is_charged == (error not in (RunError, OSError))  # A failing store tells nothing.


def test_a_dask_frames_only_value_does_not_change_its_columns_type(tmp_path):
    frame, schemas = pd.DataFrame(people()), []
    for value in (None, "gold"):
        frame["plan"] = pd.Categorical([value] + [None] * 999, ["gold", "lite"])
        release(dd.from_pandas(frame, npartitions=2), tmp_path / str(value), JOB)
        schemas.append(pq.read_table(tmp_path / str(value)).schema)
    assert schemas[0].field("plan") == schemas[1].field("plan")


def test_more_groups_than_can_be_made_are_refused(out):
    with pytest.raises(InputError, match=r"groups.*512"):
        release(pa.table(people()), out, Job(person="none", method="synthesize:groups=4096"))
