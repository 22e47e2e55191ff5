"""Shorthands for writing a source and reading a release."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ppdm_dask import Job, cluster, link, release
from tests.support.lakes import split, write

UCI = [
    "abalone",
    "bank_marketing",
    "banknote",
    "census_income",
    "german_credit",
    "glass",
    "haberman",
    "pima",
    "student_evaluation",
]


def save(folder, table, files=1):
    write(folder, split(pa.table(table), files))
    return folder


def anyway(method="svd", **settings):
    """A job that publishes whatever the risk."""
    return Job(method=method, max_risk=1, clusters=settings.pop("clusters", 3), **settings)


def grouped(**settings):
    """A job that releases real rows, in groups unless it names another method."""
    return Job(**{"method": "microaggregate+rotate"} | settings)


def read(folder):
    return pq.read_table(folder).to_pandas()


def round_trip(source, folder, clusters=3, pseudonym="customer_id", **settings):
    """The report, the linkage and the linked labels of a release that goes there and back."""
    key, out, labels = folder / "key.json", folder / "release", folder / "labels"
    report = release(source, out, Job(pseudonym=pseudonym, key=key, clusters=clusters, **settings))
    cluster(out, labels, clusters)
    shared = {name: settings[name] for name in settings.keys() & {"join", "where", "as_of"}}
    return report, link(source, labels, folder / "linked", key, **shared), read(folder / "linked")


def sorted_rows(folder):
    frame = read(folder)
    return frame.sort_values(list(frame)).reset_index(drop=True)


def smallest_crowd(folder, apart_from=()):
    """The fewest rows that share one released row, by GROUP BY."""
    frame = read(folder).drop(columns=list(apart_from))
    return frame.groupby(list(frame), dropna=False, observed=True).size().min()


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def blobs(rows=2_000, width=5, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 4, (3, width))
    return centres[np.arange(rows) % 3] + rng.normal(size=(rows, width))


def named(matrix):
    return {f"x{j}": column for j, column in enumerate(matrix.T)}


def z_scores(matrix):
    return (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
