"""Release each day's batch under one key. Copy this and daily.toml into your DAGs folder.

It reads ROOT/lake/DAY, where ROOT is the Airflow variable `ppdm_root`, and runs on the cluster of
the connection `dask_default`. Trigger the very first run with {"create_key": true}.
"""

from datetime import datetime, timedelta
from pathlib import Path

from airflow.sdk import DAG, Asset, Param

from ppdm_dask.airflow import ReleaseOperator

ROOT = "{{ var.value.ppdm_root }}"
# A run that is triggered by hand or by an asset may have no logical date, and so no `ds`.
DAY = "{{ (dag_run.logical_date or dag_run.run_after) | ds }}"

with DAG(
    "ppdm_daily",
    schedule="@daily",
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
