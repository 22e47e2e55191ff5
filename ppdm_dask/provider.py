"""What Airflow's provider entry point reads. Every Airflow process loads it, so it is light."""

from typing import Any


def provider_info() -> dict[str, Any]:
    return {
        "package-name": "ppdm-dask",
        "name": "ppdm_dask",
        "description": "Privacy-preserving releases of Parquet lakes, on Dask.",
        "operators": [{"integration-name": "ppdm_dask", "python-modules": ["ppdm_dask.airflow"]}],
    }
