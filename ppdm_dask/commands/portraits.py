"""Each cluster described in the source's own units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import coded
from ppdm_dask.columns.kinds import kind_of, numbers
from ppdm_dask.columns.sketches import Commonest
from ppdm_dask.errors import InputError
from ppdm_dask.report.model import Portrait
from ppdm_dask.summary import Array, merge

MAX_LABELS = 1_000
CATEGORIES_SHOWN = 3


@dataclass(frozen=True, repr=False)
class Sitting:
    """What has been seen of one cluster so far."""

    size: int
    sums: dict[str, Array]  # Each column's sum, and its count of values.
    commonest: dict[str, Commonest]

    def __add__(self, other: "Sitting") -> "Sitting":
        return Sitting(*merge([tuple(vars(self).values()), tuple(vars(other).values())]))

    def portrait(self, label: Any, schema: pa.Schema) -> Portrait:
        means: dict[str, float | str | None] = {}
        for name, (total, count) in self.sums.items():
            if not count or not np.isfinite(total):
                means[name] = None
            elif kind_of(schema.field(name).type) == "time":
                means[name] = str(np.datetime64(round(total / count), "s"))
            else:
                means[name] = float(total / count)
        commonest = {
            name: {value: rows / self.size for value, rows in seen.ranked()[:CATEGORIES_SHOWN]}
            for name, seen in self.commonest.items()
        }
        return Portrait(label, self.size, means, commonest)


def sittings(rows: pa.Table, labels: pa.ChunkedArray) -> dict[Any, Sitting]:
    names, cluster = coded(labels)
    if len(names) > MAX_LABELS:
        raise InputError(f"The labels take over {MAX_LABELS:,} values. Check --label-column.")
    cluster, count = cluster.astype(np.intp), len(names)
    result = [Sitting(int(size), {}, {}) for size in np.bincount(cluster)]
    members = np.split(np.argsort(cluster), np.cumsum(np.bincount(cluster))[:-1])
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if kind_of(column.type) == "category":
            values, places = coded(column)
            for sitting, own in zip(result, members, strict=True):
                counts = np.bincount(places[own], minlength=len(values) + 1)[:-1]
                sitting.commonest[name] = Commonest.of(name, values, counts)
        else:
            amounts = numbers(column)
            present = ~np.isnan(amounts)
            sums = [
                np.bincount(cluster, each, count)
                for each in (np.where(present, amounts, 0), present)
            ]
            for sitting, pair in zip(result, np.transpose(sums), strict=True):
                sitting.sums[name] = pair
    return dict(zip(names.to_pylist(), result, strict=True))
