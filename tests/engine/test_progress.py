import logging
import threading

import pytest

from ppdm_dask import Job, cluster, link, release
from ppdm_dask.engine import Runner, progress


@pytest.fixture
def log(monkeypatch, caplog):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    caplog.set_level(logging.DEBUG, "ppdm_dask")
    return caplog


def test_work_in_this_process_is_reported(lake, tmp_path, out, log):
    key = tmp_path / "key.json"
    release(lake, out, Job(pseudonym="customer_id", key=key))
    cluster(out, tmp_path / "labels", 3)
    link(lake, tmp_path / "labels", tmp_path / "linked", key)
    ended = {r.progress[0] for r in log.records if r.progress[2] is None and r.is_last}
    assert ended >= {"Listing files", "Fitting", "Judging", "Clustering", "Learning the labels"}


def test_one_long_task_shows_before_it_ends(log, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_TICKS", 0.01)
    shown = threading.Event()
    monkeypatch.setattr(progress.log, "filters", [lambda _: shown.set() or True])
    assert Runner().reduce("Waiting", shown.wait, [30])
    lines = [record.getMessage() for record in log.records if record.levelno == logging.INFO]
    assert lines == ["Waiting: 0 of 1", "Waiting: 1 of 1"]
