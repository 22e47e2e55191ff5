"""Each month, give every customer a segment, new customers too. Copy this into your DAGs folder.

It needs no new release and spends no budget. Once, beforehand, release ROOT/orders with
`--pseudonym customer_id --key ROOT/orders.key.json`, and put the analyst's labels at ROOT/labels.
ROOT is the Airflow variable `ppdm_root`.
"""

from datetime import datetime, timedelta

from airflow.sdk import DAG, CronDataIntervalTimetable, task
from airflow.sdk.exceptions import AirflowFailException

# The last day of the logical date's month or, if that has yet to end, of the month before.
LAST_MONTH = "dag_run.run_after.replace(day=1) - macros.timedelta(days=1)"
MONTH = f"{{{{ [dag_run.logical_date, {LAST_MONTH}] | select | min | ds }}}}"

with DAG(
    "ppdm_monthly",
    schedule=CronDataIntervalTimetable("@monthly", timezone="UTC"),
    start_date=datetime(2026, 1, 1),
    catchup=False,
    max_active_runs=1,
) as dag:

    @task(retries=2, retry_delay=timedelta(minutes=10))
    def label(root: str, day: str) -> int:
        import pandas as pd

        from ppdm_dask import InputError, link

        last_day = pd.Timestamp(day) + pd.offsets.MonthEnd(0)
        # As long a window as the release had, so that counts of orders mean the same.
        first_day = last_day + timedelta(days=1) - pd.DateOffset(years=1)
        try:
            return link(
                f"{root}/orders",
                f"{root}/labels",
                f"{root}/segments/{last_day:%Y-%m}",
                f"{root}/orders.key.json",
                where=f"date>={first_day.date()}",
                as_of=last_day.date(),
                overwrite=True,
            ).rows
        except InputError as error:
            raise AirflowFailException(str(error)) from None  # A retry would end the same way.

    label("{{ var.value.ppdm_root }}", MONTH)
