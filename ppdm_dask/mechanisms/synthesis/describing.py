"""What the owner is told of a synthetic release's input. It is made from the raw rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppdm_dask.columns.kinds import Category, Number
from ppdm_dask.columns.values import count_missing
from ppdm_dask.encoding import Encoding, followed
from ppdm_dask.mechanisms.description import Description, Tallies, describe_columns, describe_people
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.people.sample import Sample
from ppdm_dask.planning.planner import Prepared
from ppdm_dask.privacy.curator import Walled
from ppdm_dask.privacy.owner import raw_sample, unmatched_in_sample

ROWS_FOR_DRIFT = 20_000
FARTHEST = 2.0**40  # Deviations, so that one wild value can't overflow the drift.


def describe(
    data: Dataset,
    prepared: Prepared,
    people: Walled,
    nulls: Mapping[str, int],
    encoding: Encoding,
    is_encoded: bool,
    named: Mapping[str, pa.Array] | None = None,
    first: Encoding | None = None,
) -> Description:
    """`nulls` are of all rows. `named` is a fit's, and `first` is the key's."""
    roles, sample = prepared.roles, raw_sample(people)
    notes = dict.fromkeys(roles.keep, "drawn like any other, and not clustered")
    notes[roles.pseudonym or ""] = "replaced by tokens, which stand for no person"
    unmatched = np.rint(unmatched_in_sample(people) / sample.rate).astype(int).tolist()
    tallies = _tally(prepared, sample, nulls, encoding, is_encoded, named or {})
    tallies = replace(tallies, drift=_drift(sample, first) if first else {})
    columns = describe_columns(data, prepared, encoding, tallies, notes, is_encoded)
    return Description(describe_people(data, prepared.plan, people.day, unmatched), columns)


def _tally(
    prepared: Prepared,
    sample: Sample,
    nulls: Mapping[str, int],
    encoding: Encoding,
    is_encoded: bool,
    named: Mapping[str, pa.Array],
) -> Tallies:
    """What only reading a value tells is scaled from the sample."""
    missing, unparsed, clipped, pooled = dict(nulls), {}, {}, {}
    fitted = {kind.name: kind for kind in [*prepared.kinds, *encoding.columns]}
    for name, kind in fitted.items():
        column = sample.rows[name]
        if isinstance(kind, Number):
            absent = int(np.isnan(kind.read(column)).sum())
            clipped[name] = round(kind.wild(column) * is_encoded / sample.rate)
            unparsed[name] = round(kind.unparsed(column) / sample.rate)
        elif type(kind) is Category and kind.accepts(column.type):
            absent = kind.read(column).null_count
            if name in named and not (is_encoded and name in encoding.sources):
                values = pc.drop_null(kind.read(pa.chunked_array([named[name]])))
                kind = kind.but(named=values.to_pylist())
            rare = np.sum(kind.values(column) == len(kind.named)) - absent
            pooled[name] = round(rare / sample.rate) if name in named or kind.named else 0
        else:
            continue
        if prepared.plan.reshapes:
            missing[name] = round(absent / sample.rate)
        else:
            missing[name] += round((absent - count_missing(column)) / sample.rate)
    return Tallies(missing, unparsed, clipped, pooled)


def _drift(sample: Sample, first: Encoding) -> dict[str, float]:
    """In the key's units, the first batch had mean 0."""
    rows = sample.first(ROWS_FOR_DRIFT).rows
    encoding = followed(first.standardized(), rows)
    with np.errstate(over="ignore"):
        slabs = (slab.clip(-FARTHEST, FARTHEST) for _, slab in encoding.slabs(rows))
        mean = np.asarray(sum(slab.sum(axis=0) for slab in slabs)) / len(rows)
    return {
        kind.name: float(np.linalg.norm(mean[encoding.spans[kind.name]]) / kind.weight)
        for kind in encoding.columns
    }
