"""One table, from every kind of source."""

import dask.dataframe as dd
import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake
from distributed import Client

from ppdm_dask import InputError
from ppdm_dask.engine import connect
from tests.support.sources import iceberg_catalog, rows_of


@pytest.fixture(scope="module")
def kinds(tmp_path_factory, people, lake):
    folder, frame = tmp_path_factory.mktemp("kinds"), people.to_pandas()
    erased = people[:100].set_column(0, "customer_id", [["erased"] * 100])
    frame.to_csv(folder / "people.csv.gz", sep=";", decimal=",")
    for rows in (people, erased):
        write_deltalake(folder / "delta", rows, mode="append", partition_by=["region"])
    DeltaTable(folder / "delta").delete("customer_id = 'erased'")
    with iceberg_catalog(folder) as catalog:
        iceberg = catalog.create_table("crm.people", people.schema)
        for rows in (people, erased):
            iceberg.append(rows)
        iceberg.delete("customer_id = 'erased'")
    return {
        "parquet": lake,
        "csv": folder / "people.csv.gz",
        "delta": folder / "delta",
        "iceberg": iceberg.metadata_location,
        "arrow": people,
        "pandas": frame.set_index("customer_id"),
        "dask": dd.from_pandas(frame, 3),
    }


def test_on_a_cluster(kinds, people, cluster, tmp_path):
    expected = [row for row in people.to_pylist() if row["age"] >= 30]
    months = pd.period_range("2020-01", periods=2, freq="M")
    pd.DataFrame({"month": months}).to_parquet(tmp_path / "0")
    with connect(cluster.address) as runner:
        assert rows_of(tmp_path, runner=runner)["month"].to_pandas().tolist() == list(months)
        for kind, source in kinds.items():
            assert (
                rows_of(source, "age>=30", runner=runner).sort_by("customer_id").to_pylist()
                == expected
            ), kind


def test_a_dataframe_that_is_persisted_on_a_cluster_needs_its_client(kinds, cluster):
    with Client(cluster.address) as client, connect(None, client) as runner:
        persisted = kinds["dask"].persist()
        assert len(rows_of(persisted, runner=runner)) == 6_000
        with pytest.raises(InputError, match="Pass its client"):
            rows_of(persisted)
