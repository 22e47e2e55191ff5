"""Release each day's batch under one key. Copy this and daily.toml into your DAGs folder.

It reads ROOT/lake/DAY, where ROOT is the Airflow variable `ppdm_root`, and runs on the cluster of
the connection `dask_default`. Trigger the very first run with {"create_key": true}.
"""

from datetime import datetime, timedelta
from pathlib import Path

from airflow.sdk import DAG, Asset, CronDataIntervalTimetable, Param

from ppdm_dask.airflow import ReleaseOperator

ROOT = "{{ var.value.ppdm_root }}"
# The logical date's day, unless that has yet to end. A run triggered by hand may have no such date.
YESTERDAY = "dag_run.run_after - macros.timedelta(days=1)"
DAY = f"{{{{ [dag_run.logical_date, {YESTERDAY}] | select | min | ds }}}}"

with DAG(
    "ppdm_daily",
    # A run starts at midnight, dated the day that ended. Plain "@daily" dates it the new day.
    schedule=CronDataIntervalTimetable("@daily", timezone="UTC"),
    start_date=datetime(2026, 1, 1),
    catchup=False,
    max_active_runs=1,
    params={"create_key": Param(False, type="boolean")},
) as dag:
    ReleaseOperator(
        task_id="release",
        source=f"{ROOT}/lake/{DAY}",
        destination=f"{ROOT}/releases/{DAY}",
        report=[f"{ROOT}/reports/{DAY}.json", f"{ROOT}/reports/{DAY}.html"],
        key=f"{ROOT}/owner.key.json",
        create_key="{{ params.create_key }}",
        job=Path(__file__).with_name("daily.toml"),
        dask_conn_id="dask_default",
        asset=Asset("ppdm_daily_release"),
        retries=2,
        retry_delay=timedelta(minutes=10),
    )
